"""Variants × seeds × folds, and the tables that compare them."""
