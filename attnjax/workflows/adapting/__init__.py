"""Fits a stored model to a new site, with labels or without."""
