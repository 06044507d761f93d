"""Every kind of encoder, by the name that model files and feature spaces give it."""

from streamclf.features.encoder import Encoder
from streamclf.features.numbers import NumberEncoder
from streamclf.features.text import TextEncoder

ENCODERS: dict[str, type[Encoder]] = {each.kind: each for each in (TextEncoder, NumberEncoder)}
