"""pandas writes a period to Parquet and Arrow as its number, and notes its length in the schema."""

import re

import pyarrow as pa

from streamclf.arrays import Array, to_arrow, to_numpy

_PERIOD = re.compile(r"period\[\d*([A-Za-z]+)-?(\w*)\]")
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_NUMPY_UNITS = {"min": "m", "T": "m", "H": "h", "S": "s"}  # the last three before pandas 2.2


def _starts(numbers: Array, length: str, end: str) -> Array:
    """They count from about 1970. Years, quarters and weeks go by the month or day they `end`."""
    if length in ("Y", "A", "Q"):
        months = numbers * (3 if length == "Q" else 12)
        return (months + _MONTHS.index(end) - 11).astype("M8[M]")
    if length == "W":
        return (7 * numbers + _WEEKDAYS.index(end) - 10).astype("M8[D]")
    if length == "B":  # five to a week, and 1970 began on a Thursday
        return (numbers + (numbers + 3) // 5 * 2).astype("M8[D]")
    return numbers.astype(f"M8[{_NUMPY_UNITS.get(length, length)}]")


def with_periods_as_dates(table: pa.Table) -> pa.Table:
    """Each as its start, as in a DataFrame. pandas itself need not be installed."""
    if b"period[" not in (table.schema.metadata or {}).get(b"pandas", b""):
        return table
    for note in table.schema.pandas_metadata["columns"]:
        place = table.schema.get_field_index(note["field_name"])
        if place < 0 or not (period := _PERIOD.fullmatch(note["numpy_type"])):
            continue
        column = table[place].combine_chunks()
        if (column := getattr(column, "storage", column)).type == pa.int64():
            starts = _starts(to_numpy(column.fill_null(0)), *period.groups()).astype("M8[s]")
            seconds = to_arrow(starts.view("i8"), to_numpy(column.is_valid()))
            table = table.set_column(place, note["field_name"], seconds.view(pa.timestamp("s")))
    return table
