"""Flax Linen networks. Private: build one with `attnjax.train`, and open it with `attnjax.load`."""
