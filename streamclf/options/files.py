"""The options that say how to read files."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from streamclf.errors import OptionError
from streamclf.options import values as v
from streamclf.options.group import Group, option

FORMATS = (
    *("jsonl", "json", "csv", "tsv", "parquet", "arrow"),
    *("fasttext", "libsvm", "lines", "folders"),
)


class StorageOptions(dict[str, Any]):
    """Keywords for an fsspec file system. They may be keys, so only their names are printed."""

    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, "..."))


def storage_options(value: Any) -> StorageOptions:
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if not isinstance(value, Mapping):
        raise OptionError('--storage-options must be a JSON object, such as {"anon": true}.')
    return StorageOptions(value)


@dataclass(frozen=True)
class FileOptions(Group):
    """Files"""

    format: str | None = option(None, v.one_of(*FORMATS), "NAME", f"{', '.join(FORMATS)}.")
    encoding: str = option("utf-8", v.codec, "NAME", "Text encoding.")
    header: bool = option(True, v.switch, "", "CSV without a header: columns are 1, 2, ...")
    separator: str | None = option(None, v.separator, "CHAR", "CSV separator, or tab.")
    quote: str | None = option(
        None,
        v.one_of("double", "backslash", "none"),
        "NAME",
        'A quote in a quoted field is "" (double) or \\" (backslash); or quotes are text (none).',
    )
    decimal: str | None = option(
        None, v.one_of("point", "comma"), "point|comma", "The decimal mark of numbers in CSV."
    )
    skip_bad_rows: bool = option(False, v.switch, "", "Report malformed rows and go on.")
    storage_options: Mapping[str, Any] | None = option(
        None, storage_options, "JSON", "fsspec's options for URLs, such as keys or an endpoint."
    )

    def __post_init__(self) -> None:
        if self.storage_options is not None:
            storage_options(self.storage_options)  # first, since the usual message quotes the value
        super().__post_init__()
