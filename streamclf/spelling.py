"""Tells when two writers mean the same label."""

import re
import unicodedata
from decimal import Decimal

# Without leading zeros, which mark a code. An exponent needs its sign, as programs write it.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+][0-9]{1,2})?")
_WHOLE_WITH_COMMA = re.compile(r"(0|-?[1-9][0-9]*),0")  # 1.0, as pandas writes it in Germany


def clean_label(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())


def label_key(label: str) -> str:
    """The same for `1`, `+1` and `1.0`, and for `true` and `TRUE`; not for `1.1` and `1.10`."""
    if label.isascii() and label.isdigit():  # the usual spelling of very many classes
        return label
    label = clean_label(label)
    if label.lower() in ("true", "false"):
        return label.lower()
    if whole := _WHOLE_WITH_COMMA.fullmatch(label):
        return whole[1]
    if len(label) > 64 or not _NUMBER.fullmatch(label):
        return label
    number = Decimal(label)
    return str(int(number)) if number == int(number) else label.removeprefix("+")
