"""Rows as they were written: whole, for `filter`, and field by field, for --keep-columns."""
