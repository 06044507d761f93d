"""The folder that `vectorize` writes, which SciPy opens and `train` reads back."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamclf.arrays import Array, SparseRows, Strings, offsets_of, row_count, to_arrow
from streamclf.errors import DataError, OptionError
from streamclf.features.registry import Vectorising
from streamclf.features.tables.encoder import TableEncoder
from streamclf.features.text import TextEncoder
from streamclf.locations import inside, locate, open_for_reading
from streamclf.options import ColumnOptions
from streamclf.readers.batch import Batch, Block, Corpus, Request
from streamclf.readers.labels import AS_WRITTEN, Labels
from streamclf.readers.naming import LABELS
from streamclf.spaces import FeatureSpace
from streamclf.store.model import load_encoder, open_model, unpack_columns
from streamclf.store.outputs import published_files

VECTORISER, DICTIONARY = "vectorizer.model", "dictionary.tsv"
_NAMES_AT_ONCE = 1 << 16


def _write_table_dictionary(file: Any, encoder: TableEncoder) -> None:
    """Names and values are the user's own text, which may hold tabs or look like a formula."""
    file.write(b"term\n")
    for start in range(0, encoder.width, _NAMES_AT_ONCE):
        names = encoder.name_columns(np.arange(start, min(start + _NAMES_AT_ONCE, encoder.width)))
        lines = (
            "'" * name.startswith(tuple('=+-@"')) + " ".join(name.split()) + "\n" for name in names
        )
        file.write("".join(lines).encode())


def write_dictionary(file: Any, encoder: Vectorising) -> None:
    """A line for each column; under hashing of text, for each bucket that training filled."""
    if isinstance(encoder, TableEncoder):
        return _write_table_dictionary(file, encoder)

    columns = {"document_frequency": to_arrow(encoder.document_frequency)}
    if encoder.names is None:
        columns = {"column": to_arrow(encoder.buckets), **columns}
    else:
        columns = {"term": encoder.names.to_arrow(), **columns}
    file.write("\t".join(columns).encode() + b"\n")
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=1 << 16, delimiter="\t", quoting_style="none"
    )
    pyarrow.csv.write_csv(pa.table(columns), file, options)


def label_arrays(labels: Labels) -> dict[str, Array]:
    """One label for each row (empty where it has none), or lists with their offsets."""
    names = np.array([*labels.names, ""])
    if labels.listed:
        return {
            "labels": names[labels.codes],
            "label_offsets": labels.offsets,
            "labelled": labels.present,
        }
    codes = np.full(len(labels.present), -1)
    codes[labels.present] = labels.codes
    return {"labels": names[codes]}


def write_shard(
    file: Any,
    rows: SparseRows,
    width: int,
    numbers: Array,
    labels: Labels | None,
    ids: pa.Array | None,
) -> None:
    """As `scipy.sparse.save_npz` would, with further arrays that it ignores."""
    arrays: dict[str, Any] = {
        "format": b"csr",
        "shape": (row_count(rows), width),
        "indptr": rows.offsets.astype(np.int32),
        "indices": rows.columns.view(np.int32),
        "data": rows.values,
        "rows": numbers,
    }
    if ids is not None:
        arrays["ids"] = np.array([each or "" for each in ids.to_pylist()])
    if labels:
        arrays |= label_arrays(labels)
    np.savez(file, **arrays)


def _labels_of(shard: Any, location: str) -> Labels:
    if "labels" not in shard:
        raise DataError(f"{location} has no labels. Run vectorize with --label.")
    names, codes = np.unique(shard["labels"], return_inverse=True)
    column = Strings.of(names.tolist()).to_arrow().take(to_arrow(codes))
    if "label_offsets" in shard:
        column = pa.LargeListArray.from_arrays(
            shard["label_offsets"], column, mask=to_arrow(~shard["labelled"])
        )
    return Labels.from_arrow(column, AS_WRITTEN)  # they were taken apart before they were written


@dataclass(frozen=True)
class Shard:
    location: str
    size: int
    space: FeatureSpace

    def _parse(self, request: Request) -> Batch:
        try:
            with open_for_reading(self.location) as file, np.load(io.BytesIO(file.read())) as shard:
                offsets = offsets_of(np.diff(shard["indptr"]))
                columns = shard["indices"].view(np.uint32)
                rows = SparseRows(offsets, columns, shard["data"].astype(np.float32, copy=False))
                sound = offsets[-1] == len(columns) == len(rows.values)
                sound &= shard["indices"].itemsize == 4 and (np.diff(offsets) >= 0).all()
                if not sound or columns.max(initial=0) >= (self.space.width or 0):
                    raise ValueError("its matrix does not fit the dictionary")
                batch = Batch(rows, np.ones(row_count(rows), bool), self.space)
                batch.labels = _labels_of(shard, self.location) if request.labels else None
                if request.id and "ids" not in shard:
                    raise DataError(f"{self.location} has no ids. Run vectorize with --id.")
                batch.ids = Strings.of(shard["ids"].tolist()).to_arrow() if request.id else None
                return batch
        except DataError:
            raise
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DataError(f"{self.location} cannot be used: {error}") from None

    def blocks(self, request: Request) -> Iterator[Block]:
        yield Block(partial(self._parse, request), self.size // 4, self.size)


def is_vector_folder(path: str) -> bool:
    return VECTORISER in (published_files(path) or [])


def model_file_of(location: str) -> str:
    """A folder of vectors stands for its vectoriser."""
    return inside(location, VECTORISER) if is_vector_folder(location) else location


class VectorCorpus(Corpus):
    def __init__(self, folder: str, columns: ColumnOptions) -> None:
        columns.refuse(
            "does not apply to vectorize's output",
            "text",
            "features",
            "categories",
            "ignore",
            "weight",
            "label_separator",
            "index_shift",
        )
        self.columns, self.paths = columns, [folder]
        self.vectoriser = inside(folder, VECTORISER)
        names = [name for name in published_files(folder) or [] if name.endswith(".npz")]
        self.locations = [inside(folder, name) for name in names]
        filesystem = locate(folder)[0]
        try:
            self._sizes = [filesystem.size(location) for location in self.locations]
        except FileNotFoundError as error:
            raise DataError(f"{folder} has lost a shard: {error}") from None
        self.size = sum(self._sizes)
        self.identity = [[filesystem.ukey(each) for each in self.locations], columns.values()]
        self._file = open_model(self.vectoriser)

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        stored = unpack_columns(self._file.meta["columns"])
        if self.columns.label not in (None, stored.labels):
            read = ", ".join(stored.labels) or "none"
            raise OptionError(f"--label was settled by vectorize, which read {read}.")
        return replace(
            remembered,
            text=stored.text,
            features=stored.features,
            labels=(stored.labels or LABELS) if labelled else (),
            label_separator=stored.label_separator,
            id=self.columns.id,
        )

    def splits(self, request: Request) -> list[Shard]:
        is_text = self._file.meta["encoder"]["kind"] == TextEncoder.kind
        encoder = load_encoder(self._file, ["keys", "document_frequency"] if is_text else None)
        assert isinstance(encoder, Vectorising)
        space = FeatureSpace("numbers", True, encoder.exported_width, encoder.identity)
        return [Shard(*pair, space) for pair in zip(self.locations, self._sizes, strict=True)]
