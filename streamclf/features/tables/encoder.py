"""A fitted table encoding: scaled numbers, then terms, then the TF-IDF of each text column."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamclf.arrays import Array, Inputs, Rows, SparseRows, Strings, Table, offsets_of
from streamclf.errors import DataError, expect_only
from streamclf.features.encoder import (
    Arrays,
    Encoder,
    EncoderSpec,
    Fitted,
    MapFunction,
    Packed,
    Totals,
)
from streamclf.features.numbers import NumberEncoder
from streamclf.features.tables.prepared import (
    TableRows,
    filling,
    only_columns,
    side_by_side,
    table_of_matrix,
    texts_of,
)
from streamclf.features.tables.spellings import respelled
from streamclf.features.tables.terms import Plan, Terms
from streamclf.features.tables.views import HALF_A_DIFFERENCE
from streamclf.features.text import TextEncoder
from streamclf.kernels import tables as kernels
from streamclf.kernels.hashing import GOLDEN
from streamclf.options import TextOptions
from streamclf.spaces import FREE_TEXT, TABLE, TEXT, FeatureSpace, Kind
lazy from streamclf.features.tables.fitting import fit_table

_TEXT_WEIGHT = 2.0  # the length of a text's row. It says more than one category, whose term is 1
_NO_NAMES: Arrays = {
    "columns": np.empty(0, np.int32),
    "lengths": np.empty(0, np.uint16),
    "data": np.empty(0, np.uint8),
}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {
        name.removeprefix(prefix): own for name, own in arrays.items() if name.startswith(prefix)
    }


@dataclass(frozen=True, eq=False)
class TableEncoder(Encoder):
    """Its parts number their columns one after another, and `ranks` gives those their places."""

    options: TextOptions
    names: Sequence[str]
    kinds: Sequence[Kind]
    numbers: NumberEncoder | None
    plan: Plan
    terms: Terms
    texts: Sequence[TextEncoder]
    documents: int
    purpose: str  # scores, distances or export
    # uint32. The commonest columns must come first, and an update must add its new ones last.
    ranks: Array | None = None
    kept: Sequence[int] | None = None  # of the spills' columns, if some were left out since
    fills_texts: bool = False  # to unit length; see `filling`

    kind = "table"

    @classmethod
    def prepare(cls, inputs: Any, options: TextOptions) -> TableRows:
        return TableRows(inputs)

    @classmethod
    def unpack_prepared(cls, arrays: Arrays) -> TableRows:
        return TableRows.unpack(arrays)

    @classmethod
    def fit(cls, totals: Totals, spec: EncoderSpec, earlier: TableEncoder | None) -> Fitted:
        return fit_table(totals, spec, earlier)

    @property
    def sparse(self) -> bool:  # type: ignore[override]
        return bool(self.plan or self.texts or self.purpose == "export")

    @property
    def growth(self) -> float:  # type: ignore[override]
        """A term takes about as much room as the cell that it is made of."""
        return max(len(self.plan.groups) / len(self.kinds) / 2, 1, *(t.growth for t in self.texts))

    @cached_property
    def is_numeric(self) -> bool:
        """So a matrix can stand for its table."""
        return all(kind.is_numeric for kind in self.kinds)

    @cached_property
    def number_columns(self) -> list[int]:
        return [at for at, own in enumerate(self.kinds) if own.has_numbers]

    @cached_property
    def text_columns(self) -> list[int]:
        return [at for at, own in enumerate(self.kinds) if own == FREE_TEXT]

    @cached_property
    def starts(self) -> list[int]:
        """Of the numbers, the terms and each text column; then the width."""
        widths = [self.numbers.width if self.numbers else 0, len(self.terms.keys)]
        return offsets_of(widths + [text.width for text in self.texts]).tolist()

    @property
    def width(self) -> int:
        return self.starts[-1]

    exported_width = width

    @property
    def spare_columns(self) -> int:  # type: ignore[override]
        return 2 * len(self.texts) * self.fills_texts

    @property
    def input_width(self) -> int:
        return self.starts[1] if self.is_numeric else len(self.kinds)

    @cached_property
    def identity(self) -> int:
        """Two encoders that share it give a table the same rows."""
        arrays = [self.terms.keys, *(self.numbers.pack()[1].values() if self.numbers else ())]
        parts = [zlib.crc32(np.ascontiguousarray(own).data) for own in arrays]
        return zlib.crc32(
            repr([self.plan.groups, parts, [t.identity for t in self.texts]]).encode()
        )

    def warm_up(self) -> None:
        _ = self.terms.table
        for text in self.texts:
            text.warm_up()

    def check(self, space: FeatureSpace) -> None:
        if space.vectoriser is not None and space.vectoriser != self.identity:
            raise DataError(
                "These rows were not encoded by this model's vectoriser. Give it the table, or"
                " encode that with the vectoriser in the folder that it was trained on."
            )
        if space.vectoriser is None and space != TABLE:
            if not (self.numbers and self.is_numeric):
                names = ", ".join(self.names[:20])
                raise DataError(
                    f"This model was trained on a table ({names}), but was given {space}."
                )
            self.numbers.check(space)

    def table_of(self, inputs: Inputs) -> Table:
        """With its own columns only."""
        if isinstance(inputs, Table):
            is_wider = self.kept is not None and inputs.numbers.shape[1] > len(self.kinds)
            return only_columns(inputs, list(self.kept or ())) if is_wider else inputs
        assert not isinstance(inputs, Strings)
        return table_of_matrix(inputs, [kind.width for kind in self.kinds])

    def row_prints(self, prepared: Any) -> Array:
        """Neither an id that was left out nor a spelling that is passed over tells rows apart."""
        if not isinstance(prepared, TableRows):
            return super().row_prints(prepared)
        table = respelled(self.table_of(prepared.table), self.plan.loose)
        others = [at for at, kind in enumerate(self.kinds) if kind != FREE_TEXT]
        prints = TableRows(only_columns(table, others) if self.texts else table).row_prints()
        for text, at in zip(self.texts, self.text_columns, strict=True):
            prints = prints * GOLDEN + text.prepare(texts_of(table, at), text.options).row_prints()
        return prints

    def _scaled(self, table: Table) -> Array:
        if not self.numbers:
            return np.empty((len(table.numbers), 0), np.float32)
        matrix = table.matrix(self.number_columns)
        if self.numbers.precise and matrix.dtype == np.uint8:  # so that all blocks are alike
            matrix = matrix.astype(np.float64)
        return np.asarray(self.numbers.encode(matrix, FeatureSpace("numbers")))

    def _numbers_and_terms(self, table: Table) -> list[SparseRows]:
        dense, count = self._scaled(table).astype(np.float32, copy=False), len(table.numbers)
        room, prints = dense.size + count * len(self.plan.groups) + 1, self.plan.prints(table)
        rows = SparseRows(
            np.zeros(count + 1, np.int64), np.empty(room, np.uint32), np.empty(room, np.float32)
        )
        for own, _, keys in self.plan.stretches(table, prints):
            kernels.put_rows(
                dense[own], self.terms.look_up(keys), self.plan.values, own.start, rows
            )
        parts = [SparseRows(rows.offsets, *(part[: rows.offsets[-1]] for part in rows[1:]))]
        for group, owners, _, keys in self.plan.items(table, prints):
            known = (columns := self.terms.look_up(keys)) >= 0
            lengths = np.bincount(owners[known], minlength=count)
            values = self.plan.values[group] / np.sqrt(lengths[owners[known]], dtype=np.float32)
            columns = (columns[known] + dense.shape[1]).astype(np.uint32)
            parts.append(SparseRows(offsets_of(lengths), columns, values))
        return parts

    def _joined(self, table: Table, texts: Sequence[Rows], *, are_new: bool) -> Rows:
        if not self.sparse:
            return self._scaled(table)
        parts = self._numbers_and_terms(table)
        weight = np.float32(HALF_A_DIFFERENCE if self.purpose == "distances" else _TEXT_WEIGHT)
        for start, (offsets, columns, values) in zip(self.starts[2:], texts, strict=False):
            parts.append(SparseRows(offsets, columns + np.uint32(start), values * weight))
        rows = side_by_side(parts)
        parts = [rows if self.ranks is None else rows._replace(columns=self.ranks[rows.columns])]
        for number, own in enumerate(texts if self.fills_texts else ()):
            has_unknown = table.codes_of(self.text_columns[number]) > 0
            has_unknown &= are_new and self.texts[number].counts_unknown
            parts.append(filling(SparseRows(*own), has_unknown, self.width + 2 * number, weight))
        return side_by_side(parts)

    def encode(self, inputs: Inputs, space: FeatureSpace = TABLE) -> Rows:
        self.check(space)
        if space.vectoriser is not None:
            assert isinstance(inputs, SparseRows)
            if inputs.columns.max(initial=0) >= self.width:
                raise DataError("The encoded rows have more columns than their vectoriser.")
            return inputs
        table = self.table_of(inputs)
        pairs = zip(self.texts, self.text_columns, strict=True)
        texts = [text.encode(texts_of(table, at)) for text, at in pairs]
        return self._joined(table, texts, are_new=True)

    def export(self, inputs: Inputs, space: FeatureSpace) -> SparseRows:
        return SparseRows(*self.encode(inputs, space))

    def encode_prepared(
        self, prepared: Any, space: FeatureSpace, unnamed: Array | None, exporting: bool
    ) -> tuple[Rows, Arrays | None]:
        if unnamed is None or not unnamed.any():
            return self.encode(prepared[0], space), None
        table = self.table_of(prepared[0])
        wanted = np.split(unnamed if self.ranks is None else unnamed[self.ranks], self.starts[1:-1])
        names = {
            f"terms/{n}": own for n, own in self.plan.origins(table, self.terms, wanted[1]).items()
        }
        texts = []
        for number, (text, at) in enumerate(zip(self.texts, self.text_columns, strict=True)):
            tokens = text.prepare(texts_of(table, at), text.options)
            rows, own = text.encode_prepared(
                tokens, TEXT, None if text.names is None else wanted[2 + number], False
            )
            names |= {f"text{number}/{name}": part for name, part in (own or _NO_NAMES).items()}
            texts.append(rows)
        return self._joined(table, texts, are_new=False), names

    def with_names(self, parts: Sequence[Arrays], each: MapFunction) -> Encoder:
        """Plain numbers end as they would have from a matrix."""
        if not self.sparse:
            assert self.numbers
            return self.numbers if self.is_numeric else replace(self, kept=None)
        terms = self.terms.with_origins([_under("terms/", part) for part in parts], each)
        texts = [
            text.with_names([_under(f"text{number}/", part) for part in parts], each)
            for number, text in enumerate(self.texts)
        ]
        return replace(self, terms=terms, texts=texts, kept=None)

    @cached_property
    def _number_names(self) -> list[str]:
        pairs = ((self.names[at], self.kinds[at].width) for at in self.number_columns)
        return [name + f"[{at}]" * (width > 1) for name, width in pairs for at in range(width)]

    def name_columns(self, columns: Array, input_names: Sequence[str] = ()) -> list[str]:
        columns = columns if self.ranks is None else np.argsort(self.ranks)[columns]
        parts, names = (
            np.searchsorted(self.starts, columns, "right") - 1,
            np.empty(len(columns), object),
        )
        for part in np.unique(parts).tolist():
            own = columns[parts == part] - self.starts[part]
            if part == 0:
                found = [self._number_names[at] for at in own]
            elif part == 1:
                found = [self.terms.describe(at, self.plan, self.names, self.kinds) for at in own]
            else:
                name = self.names[self.text_columns[part - 2]]
                found = [f"{name}: {term}" for term in self.texts[part - 2].name_columns(own)]
            names[parts == part] = found
        return names.tolist()

    def pack(self) -> Packed:
        packed = {f"text{number}/": text.pack() for number, text in enumerate(self.texts)}
        packed |= {"numbers/": self.numbers.pack()} if self.numbers else {}
        meta = {
            "options": self.options.values(),
            "columns": [[name, *kind] for name, kind in zip(self.names, self.kinds, strict=True)],
            "groups": list(zip(self.plan.all_groups, self.plan.values.tolist(), strict=True)),
            "parts": {prefix: own for prefix, (own, _) in packed.items()},
            "documents": self.documents,
            "purpose": self.purpose,
            "kept": self.kept,
            "fills_texts": self.fills_texts,
            "loose": self.plan.loose,
        }
        packed["terms/"] = {}, self.terms.pack()
        arrays = {
            prefix + n: own for prefix, (_, part) in packed.items() for n, own in part.items()
        }
        return meta, arrays if self.ranks is None else arrays | {"ranks": self.ranks}

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], arrays: Arrays) -> TableEncoder:
        known = "options", "columns", "groups", "parts", "documents", "purpose", "kept"
        expect_only(meta, *known, "loose", "fills_texts")
        options, parts = TextOptions.stored(meta["options"]), meta["parts"]
        names, kinds = (
            [own[0] for own in meta["columns"]],
            [Kind(*own[1:]) for own in meta["columns"]],
        )
        plan = Plan.stored(meta["groups"], kinds, options.hash_bits)
        plan = replace(plan, loose=meta.get("loose", []))
        numbers = None
        if "numbers/" in parts:
            numbers = NumberEncoder.unpack(parts["numbers/"], _under("numbers/", arrays))
        prefixes = [f"text{number}/" for number in range(kinds.count(FREE_TEXT))]
        texts = [TextEncoder.unpack(parts[own], _under(own, arrays)) for own in prefixes]
        terms, ranks = Terms.unpack(_under("terms/", arrays)), arrays.get("ranks")
        facts = (
            meta["documents"],
            meta["purpose"],
            ranks,
            meta["kept"],
            meta.get("fills_texts", False),
        )
        encoder = cls(options, names, kinds, numbers, plan, terms, texts, *facts)
        if ranks is not None and not (
            ranks.shape == (encoder.width,)
            and ranks.dtype == np.uint32
            and ranks.max() < len(ranks)
        ):
            raise ValueError("the order of the columns does not fit them")
        return encoder
