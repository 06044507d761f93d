"""The options that say how to read files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from streamclf.options import values as v
from streamclf.options.group import Group, option

FORMATS = (
    *("jsonl", "json", "csv", "tsv", "parquet", "arrow"),
    *("fasttext", "libsvm", "lines", "folders"),
)


def storage_option() -> Any:
    """Both a corpus and an estimator have it, since each has locations of its own."""
    return option(
        None, v.storage_options, "JSON", "fsspec's options for URLs, such as keys or an endpoint."
    )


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
    storage_options: Mapping[str, Any] | None = storage_option()


class FileKeywords(TypedDict, total=False):
    format: str | None
    encoding: str
    header: bool
    separator: str | None
    quote: str | None
    decimal: Literal["point", "comma"] | None
    skip_bad_rows: bool
    storage_options: Mapping[str, Any] | None
