"""From files to records, splits and batches. Nothing after `dataset.py` knows the format."""
