"""Figures, pages and terminal summaries, made from finished results."""
