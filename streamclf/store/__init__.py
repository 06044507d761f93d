"""Everything that is written: model files, scratch data and results."""
