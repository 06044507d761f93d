"""Where `flattened` is imported from. The reader of Parquet is `formats.parquet`."""

from streamclf.readers.columns import flattened

__all__ = ["flattened"]
