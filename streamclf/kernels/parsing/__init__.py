"""Find the records and fields of text files."""
