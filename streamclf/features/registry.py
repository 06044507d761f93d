"""Every kind of encoder, by the name that model files and feature spaces give it."""

from streamclf.features.encoder import Encoder
from streamclf.features.numbers import NumberEncoder
from streamclf.features.tables.encoder import TableEncoder
from streamclf.features.text import TextEncoder
from streamclf.options import RowOptions
from streamclf.spaces import TEXT, FeatureSpace

Vectorising = TextEncoder | TableEncoder  # those whose rows `vectorize` writes
ENCODERS: dict[str, type[Encoder]] = {
    each.kind: each for each in (TextEncoder, NumberEncoder, TableEncoder)
}


def encoder_for(space: FeatureSpace, options: RowOptions) -> type[Encoder]:
    """A matrix that is to have bins or pairs is a table of numbers."""
    if space == TEXT:
        options.refuse("applies to tables, and this is text", "bins", "pairs")
    return TableEncoder if options.bins or options.pairs else ENCODERS[space.kind]
