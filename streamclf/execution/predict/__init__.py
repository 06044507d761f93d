"""Runs a model over a corpus. Start at `inference.py`."""
