"""Compresses output. Each stretch is a frame of its own, so threads and workers share the work.

All four formats allow frames end to end, as `pigz` and `pzstd` write them.
"""

import bz2
import lzma
import posixpath
import zlib
from collections.abc import Callable
from typing import Any

from streamclf.errors import OptionError
from streamclf.readers.sources.compression import zstd

# At their usual levels, zstd and gzip would take longer than reading and scoring together.
_ZSTD: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}
_PACKERS: dict[str, Callable[[Any], bytes]] = {
    "zstd": lambda data: zstd.compress(data, options=_ZSTD),
    "gzip": lambda data: zlib.compress(data, 3, wbits=31),
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=1),
}
SUFFIXES = {
    ".zst": "zstd",
    ".zstd": "zstd",
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
}


def split_packing(name: str) -> tuple[str, str]:
    """`a.csv.gz` as `a.csv` and `.gz`."""
    stem, suffix = posixpath.splitext(name)
    return (stem, suffix) if suffix.lower() in SUFFIXES else (name, "")


def named_packing(location: str) -> str:
    """The compression that an output's name asks for; empty for none."""
    if location.lower().endswith(".zip"):
        raise OptionError(f"{location}: output is compressed as .zst, .gz, .bz2 or .xz, not .zip.")
    return SUFFIXES.get(split_packing(location)[1].lower(), "")


def can_pack(packing: str) -> bool:
    return not packing or packing in _PACKERS


def packed(data: Any, packing: str) -> Any:
    return _PACKERS[packing](data) if packing and len(data) else data


def empty_file(packing: str) -> bytes:
    """Other programs take a compressed file of no bytes for a damaged one."""
    return _PACKERS[packing](b"") if packing else b""
