"""Files as bytes: which exist, whether they have changed, and how they are unpacked."""

from streamclf.readers.sources.listing import would_read
from streamclf.readers.sources.source import STDIN, Source, mention

__all__ = ["STDIN", "Source", "mention", "would_read"]
