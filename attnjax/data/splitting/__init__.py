"""Which images belong together, and which are learned from, held out or left out."""
