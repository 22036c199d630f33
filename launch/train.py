"""`attnjax train` as a script, for one host or for each host of many. See docs/scaling.md."""

import sys

from attnjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
