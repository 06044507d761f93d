"""Names the files that streamclf does not read, and says how to convert them."""

import re

from streamclf.errors import DataError
from streamclf.readers.sources.source import Source

_EXPORT = "Export its table as CSV or Parquet."
_SAVE_SHEET = "Save the sheet as CSV."
_LOAD_ARRAY = "Load it with numpy.load and pass the array to fit, or save it as CSV or Parquet."
_UNPACK = "Unpack it first."
_EXTRACT = "Extract its text first."


def _with_pandas(reader: str) -> str:
    return f"Convert it: pandas.{reader}(path).to_parquet('data.parquet')"


# A pattern for the first bytes, what the file is, and what to do.
_BINARY = [
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file", _SAVE_SHEET),
    (rb"\x93NUMPY", "a NumPy .npy array", _LOAD_ARRAY),
    (rb"\x80[\x02-\x05]", "a Python pickle", _with_pandas("read_pickle")),
    (rb"\x89HDF|MATLAB \d", "an HDF5 or MATLAB file", _EXPORT),
    (rb"SQLite format 3", "an SQLite database", _EXPORT),
    (rb".{8}DUCK", "a DuckDB database", _EXPORT),
    (rb"ORC", "an ORC file", _with_pandas("read_orc")),
    (rb"Obj\x01", "an Avro file", "Convert it: polars.read_avro(path).write_parquet(...)"),
    (rb"FEA1", "a Feather file of version 1", _with_pandas("read_feather")),
    (rb"RD[AX]\d\n|X\n\0\0\0", "an R data file", _EXPORT),
    (rb"\$FL[23]", "an SPSS file", _with_pandas("read_spss")),
    (rb"<stata_dta>", "a Stata file", _with_pandas("read_stata")),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS file", _with_pandas("read_sas")),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf|Rar!", "a 7z or RAR archive", _UNPACK),
    (
        rb"\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY|\x1f\x9d",
        "packed by LZ4, Snappy or compress",
        _UNPACK,
    ),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image", "Put pixels or embeddings in a Parquet column."),
]
# These may look like text throughout their first bytes.
_TEXTUAL = [
    (rb"%PDF-\d", "a PDF document", _EXTRACT),
    (
        rb"(?i)(?:%[^\n]*\n|\s)*+@relation\s.*@attribute\s",
        "an ARFF file, as Weka and OpenML write",
        "Convert it to CSV: keep the lines below @data, under a header of the attributes' names.",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the data with: git lfs pull"),
]
# A member of the archive, in place of the first bytes.
_ZIPPED = [
    (r"xl/workbook\..*", "an Excel workbook", _SAVE_SHEET),
    (r"content\.xml|Index/Document\.iwa", "an OpenDocument or Numbers workbook", _SAVE_SHEET),
    (r"word/document\.xml|ppt/presentation\.xml", "an Office document", _EXTRACT),
    (r".*\.npy", "a NumPy or SciPy .npz archive", _LOAD_ARRAY),
]
_UNPRINTABLE = re.compile("[\0-\x08\ue000-\uf8ff]")
_CONTROLS = bytes([0, *range(2, 8), *range(14, 27)])  # others serve as separators or colours


def _refusal(source: Source, what: str, advice: str) -> DataError:
    return DataError(f"{source.name} is {what}, which streamclf does not read. {advice}")


def refuse_zipped(members: list[str], source: Source) -> None:
    for pattern, what, advice in _ZIPPED:
        if any(re.fullmatch(pattern, member) for member in members):
            raise _refusal(source, what, advice)


def _wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, if these bytes are text in it."""
    for encoding in "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be":
        text = start.decode(encoding, "ignore")
        if text.startswith("\ufeff"):
            return encoding[:6]  # without a byte order, which the mark gives
        is_readable = ("\n" in text or text.isascii()) and not _UNPRINTABLE.search(text)
        if is_readable and len(text) > len(start) // 5:
            return encoding
    return None


def _is_binary(start: bytes) -> bool:
    if not (controls := len(start) - len(start.translate(None, _CONTROLS))):
        return False
    is_utf8 = "\ufffd" not in start.decode("utf-8", "replace")[:-1]
    return controls > len(start) * (0.1 if is_utf8 else 0.01)


def refuse_foreign(start: bytes, source: Source) -> None:
    """Raise if these are the first bytes of a format that is known, but not read."""
    may_be_binary = b"\0" in start[:4096] or not start[:1].isascii() or _is_binary(start[:4096])
    for pattern, what, advice in _TEXTUAL + (_BINARY if may_be_binary else []):
        if re.match(pattern, start, re.DOTALL):
            raise _refusal(source, what, advice)


def check_is_text(start: bytes, source: Source, encoding: str) -> None:
    """Raise unless a file with these first bytes could be text in the encoding."""
    refuse_foreign(start, source)
    sample = start[:4096]
    has_wide_mark = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    if encoding.startswith(("utf-16", "utf-32")) or not (_is_binary(sample) or has_wide_mark):
        return
    if wide := _wide_encoding(sample):
        raise DataError(f"{source.name} is not {encoding} text. Pass --encoding {wide}.")
    if source.is_named_packed:
        raise DataError(
            f"{source.name} is damaged at its start, or holds binary data of an unknown format."
        )
    raise _refusal(source, "a binary file of an unknown format", _EXPORT)
