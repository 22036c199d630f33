from attnjax.cli import main

raise SystemExit(main())
