"""Tables: numbers, categories, dates, lists and text in one row. Start at `encoder.py`."""
