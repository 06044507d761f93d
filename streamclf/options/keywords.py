"""The options as editors and type checkers see them. A test keeps this in step with the groups."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

Path = str | os.PathLike[str]
Name = str | int
Names = Name | Iterable[Name]
Size = int | str


class ColumnKeywords(TypedDict, total=False):
    text: Names | None
    label: Names | None
    label_separator: str | None
    features: Names | None
    id: Name | None
    weight: Name | None
    index_shift: int | None


class FileKeywords(TypedDict, total=False):
    format: str | None
    encoding: str
    header: bool
    separator: str | None
    quote: str | None
    decimal: Literal["point", "comma"] | None
    skip_bad_rows: bool
    storage_options: Mapping[str, Any] | None


class TextKeywords(TypedDict, total=False):
    ngrams: int
    char_ngrams: str | int | tuple[int, int] | None
    ngram_weight: float | None
    char_weight: float | None
    keep_case: bool
    punctuation: bool
    stop_words: Path | Iterable[str] | None
    min_df: int | None
    max_df: float
    max_features: int | None
    hash_bits: int | None
    term_frequency: Literal["sublinear", "count", "binary"]
    idf: Literal["documents", "dictionary", "none"]


class RowKeywords(TypedDict, total=False):
    scale: bool | None
    sample: float
    seed: int


class SoftmaxKeywords(TypedDict, total=False):
    epochs: int | None
    rate: float | None
    l2: float
    l1: float
    bias: bool
    batch_size: int | None
    lanes: int | None
    class_weight: str | Mapping[Any, float] | None
    holdout: float
    early_stopping: bool
    calibrate: bool
    max_model_size: Size | None


class NeighborKeywords(TypedDict, total=False):
    k: int
    metric: Literal["cosine", "euclidean", "manhattan"] | None
    vote: Literal["majority", "distance"]


class TuneKeywords(TypedDict, total=False):
    time_limit: float
    objective: str


class RunKeywords(TypedDict, total=False):
    workers: int | None
    memory: Size | None
    work_dir: Path | None
    resume: bool
    scheduler: Path | None
    cluster_timeout: float
    tls_ca_file: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    storage_options: Mapping[str, Any] | None


class ForRead(ColumnKeywords, FileKeywords, total=False):
    pass


class ForVectorizer(TextKeywords, RowKeywords, RunKeywords, total=False):
    pass


class ForSoftmax(ForVectorizer, SoftmaxKeywords, total=False):
    pass


class ForNeighbors(ForVectorizer, NeighborKeywords, total=False):
    pass


class ForTune(ForSoftmax, TuneKeywords, total=False):
    pass


class ForLoad(ForSoftmax, NeighborKeywords, total=False):
    pass
