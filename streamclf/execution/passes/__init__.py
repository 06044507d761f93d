"""The two passes over a corpus that fitting any model takes. Start at `groundwork.py`."""
