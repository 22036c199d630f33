"""Looks in the data for what would make results false."""
