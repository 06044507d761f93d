"""Searches for good options on held-out rows. Start at `search.py`."""
