"""Cross-validation. Start at `run.py`."""
