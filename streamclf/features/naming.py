"""Terms are counted as fingerprints. Those that reach the dictionary get their names here."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, offsets_of, row_count
from streamclf.features.encoder import Arrays, MapFunction
from streamclf.features.terms import CountedTerms
from streamclf.kernels.rows import put_strings
from streamclf.kernels.text.spelling import first_uses


def spell_columns(counted: CountedTerms, columns: Array, wanted: Array) -> Arrays | None:
    """The names of the `wanted` columns, from a block whose terms have these `columns`."""
    uses = np.empty(np.count_nonzero(wanted), np.int64)
    if not len(uses):
        return None
    uses = uses[: first_uses(columns, np.packbits(wanted, bitorder="little"), uses)]
    names = counted.spell(uses)
    lengths = np.diff(names.offsets).astype(np.uint16)
    return {"columns": columns[uses], "lengths": lengths, "data": names.data}


def gather_names(
    earlier: Strings, width: int, parts: Sequence[Arrays], each: MapFunction
) -> Strings:
    """The `earlier` names, and then those that `spell_columns` gave, in the order of columns."""
    known = row_count(earlier)
    lengths = np.zeros(width - known, np.uint16)
    for part in parts:
        lengths[part["columns"] - known] = part["lengths"]
    offsets = offsets_of(lengths)
    names = Strings(offsets, np.empty(offsets[-1], np.uint8))

    def put(part: Arrays) -> None:
        own = Strings(offsets_of(part["lengths"]), part["data"])
        put_strings(own, part["columns"] - known, names)

    each(put, parts)
    if not known:
        return names
    return Strings.from_arrow(pa.concat_arrays([earlier.to_arrow(), names.to_arrow()]))
