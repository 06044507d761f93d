"""The options that say how to read files."""

from dataclasses import dataclass

from streamclf.options import values as v
from streamclf.options.group import Group, option

FORMATS = ("jsonl", "csv", "tsv", "parquet", "fasttext", "libsvm", "lines", "folders")


@dataclass(frozen=True)
class FileOptions(Group):
    """Files"""

    format: str | None = option(None, v.one_of(*FORMATS), "NAME", f"{', '.join(FORMATS)}.")
    encoding: str = option("utf-8", v.codec, "NAME", "Text encoding.")
    header: bool = option(True, v.switch, "", "CSV without a header: columns are 1, 2, ...")
    separator: str | None = option(None, v.separator, "CHAR", "CSV separator, or tab.")
    quote: str | None = option(
        None, v.one_of("double", "none"), "double|none", 'Whether " encloses CSV and TSV fields.'
    )
    skip_bad_rows: bool = option(False, v.switch, "", "Report malformed rows and go on.")
