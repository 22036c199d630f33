"""Applies the `fast` and `best` models that release 2 stored. Nothing here is trained."""
