"""Every option, declared once: its name, default, validation and help."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streamclf.errors import OptionError
from streamclf.options import values as v
from streamclf.options.files import FileOptions, storage_option
from streamclf.options.group import Group, Option, check_names, option

__all__ = [
    "STORED_GROUPS",
    "ColumnOptions",
    "FileOptions",
    "Group",
    "NeighborOptions",
    "Option",
    "OutputOptions",
    "RowOptions",
    "RunOptions",
    "SoftmaxOptions",
    "TextOptions",
    "TuneOptions",
    "check_names",
]


@dataclass(frozen=True)
class ColumnOptions(Group):
    """Columns"""

    text: tuple[str, ...] | None = option(
        None, v.names, "COL", "Text column; repeat to join several. Default: text."
    )
    label: tuple[str, ...] | None = option(
        None, v.names, "COL", "Label column; repeat for a 0/1 column each. Default: label."
    )
    label_separator: str | None = option(
        None, v.label_separator, "CHAR|none", "What joins several labels in one cell."
    )
    features: tuple[str, ...] | None = option(
        None, v.listed_names, "COL,COL|all", "Number columns, to use instead of text."
    )
    id: str | None = option(None, v.name, "COL", "Column passed through to the results.")
    weight: str | None = option(None, v.name, "COL", "Column of row weights.")
    index_shift: int | None = option(
        None, v.whole(-1, 1), "-1|0|1", "Added to each index of LIBSVM rows."
    )

    def check(self) -> None:
        if self.features:
            self.refuse("and --features exclude each other: a model reads text or numbers", "text")
        if len(self.label or ()) > 1:
            self.refuse("applies to a single --label column", "label_separator")


@dataclass(frozen=True)
class TextOptions(Group):
    """Text features"""

    ngrams: int = option(2, v.whole(0, 7), "N", "Runs of up to N words; 0 for no words.")
    char_ngrams: tuple[int, int] | None = option(
        None, v.lengths, "MIN-MAX", "Also runs of characters within words."
    )
    ngram_weight: float = option(0.6, v.real(0, 1e3, above=True), "X", "Weight of a run of words.")
    char_weight: float = option(
        0.25, v.real(0, 1e3, above=True), "X", "Weight of a run of letters."
    )
    keep_case: bool = option(False, v.switch, "", "Tell upper from lower case.")
    punctuation: bool = option(False, v.switch, "", "Keep punctuation marks as tokens.")
    stop_words: str | tuple[str, ...] | None = option(
        None, v.word_list, "english|FILE", "Words to leave out."
    )
    min_df: int | None = option(None, v.whole(1), "N", "Keep terms in at least N documents.")
    max_df: float = option(1.0, v.real(0, 1, above=True), "SHARE", "Drop terms in more documents.")
    max_features: int | None = option(None, v.whole(1), "N", "Keep the N commonest terms.")
    hash_bits: int | None = option(None, v.whole(1, 30), "B", "Hash terms into 2^B columns.")
    term_frequency: str = option(
        "sublinear", v.one_of("sublinear", "count", "binary"), "NAME", "sublinear, count or binary."
    )
    idf: str = option(
        "documents",
        v.one_of("documents", "dictionary", "none"),
        "NAME",
        "D in ln(D/df)+1: documents, dictionary or none.",
    )

    def check(self) -> None:
        if not self.ngrams and not self.char_ngrams:
            raise OptionError("--ngrams 0 leaves no features; add --char-ngrams.")
        if not self.char_ngrams:
            self.refuse("needs --char-ngrams", "char_weight")
        if self.ngrams < 2:
            self.refuse("needs --ngrams 2 or more", "ngram_weight")
        if self.hash_bits:
            reason = "prunes the dictionary, and --hash-bits does without one"
            self.refuse(reason, "min_df", "max_df", "max_features")
            if self.idf == "dictionary":
                raise OptionError("--idf dictionary needs a dictionary; --hash-bits has none.")


@dataclass(frozen=True)
class RowOptions(Group):
    """Rows"""

    scale: bool | None = option(
        None, v.switch, "", "Standardise numbers. Default: softmax does, k-NN does not."
    )
    sample: float = option(1.0, v.real(0, 1, above=True), "SHARE", "Use this share of the rows.")
    seed: int = option(0, v.whole(0, 2**32 - 1), "N", "Seed of every random choice.")


@dataclass(frozen=True)
class SoftmaxOptions(Group):
    """Softmax regression"""

    epochs: int | None = option(None, v.whole(1, 100_000), "N", "Most passes over the rows.")
    rate: float | None = option(None, v.real(0, 1e6, above=True), "X", "Initial learning rate.")
    l2: float = option(0.0, v.real(0), "X", "Ridge penalty on the mean loss.")
    l1: float = option(0.0, v.real(0), "X", "Lasso penalty on the mean loss.")
    bias: bool = option(True, v.switch, "", "Fit no intercept.")
    batch_size: int | None = option(None, v.whole(1, 4096), "N", "Rows in a minibatch.")
    lanes: int | None = option(None, v.whole(1, 1024), "N", "SGD runs that work side by side.")
    class_weight: str | dict[str, float] | None = option(
        None, v.class_weights, "balanced|A=X,B=Y", "Weights of the classes."
    )
    holdout: float = option(0.1, v.real(0, 0.5), "SHARE", "Most rows held out; 0 for none.")
    early_stopping: bool = option(True, v.switch, "", "Run every epoch, whatever is held out.")
    calibrate: bool = option(True, v.switch, "", "Leave probabilities as trained.")
    max_model_size: int | None = option(None, v.size, "SIZE", "Shrink the model file to fit.")


@dataclass(frozen=True)
class NeighborOptions(Group):
    """Nearest neighbours"""

    k: int = option(15, v.whole(1, 10_000), "K", "Number of neighbours.")
    metric: str | None = option(
        None, v.one_of("cosine", "euclidean", "manhattan"), "NAME", "cosine, euclidean, manhattan."
    )
    vote: str = option(
        "majority", v.one_of("majority", "distance"), "NAME", "majority or distance."
    )


@dataclass(frozen=True)
class OutputOptions(Group):
    """Predictions"""

    top_k: int | None = option(None, v.whole(1), "K", "Also list the K likeliest labels.")
    threshold: float | None = option(
        None, v.real(0, 1), "P", "Give no label below this probability."
    )


@dataclass(frozen=True)
class TuneOptions(Group):
    """Tuning"""

    time_limit: float = option(60.0, v.real(0, above=True), "SECONDS", "Time for the search.")
    objective: str = option(
        "accuracy",
        v.one_of("accuracy", "macro_f1", "weighted_f1", "log_loss", "roc_auc", "average_precision"),
        "NAME",
        "accuracy, macro_f1, weighted_f1, log_loss, roc_auc or average_precision.",
    )


@dataclass(frozen=True)
class RunOptions(Group):
    """Running"""

    workers: int | None = option(
        None, v.whole(1), "N", "Threads; on a cluster, workers to wait for."
    )
    memory: int | None = option(None, v.size, "SIZE", "Budget of one process. Default: 4GB.")
    work_dir: str | None = option(None, v.name, "DIR", "Place for scratch data.")
    resume: bool = option(False, v.switch, "", "Continue an interrupted job.")
    scheduler: str | None = option(None, v.name, "ADDRESS|FILE", "Run on this Dask cluster.")
    cluster_timeout: float = option(
        600.0, v.real(0, above=True), "SECONDS", "Longest wait for workers."
    )
    tls_ca_file: str | None = option(None, v.name, "FILE", "The cluster's certificate authority.")
    tls_cert: str | None = option(None, v.name, "FILE", "This client's certificate.")
    tls_key: str | None = option(None, v.name, "FILE", "This client's private key.")
    storage_options: Mapping[str, Any] | None = storage_option()

    def check(self) -> None:
        if not self.scheduler:
            self.refuse("needs --scheduler", "tls_ca_file", "tls_cert", "tls_key")
        if bool(self.tls_ca_file) != bool(self.tls_cert) or (self.tls_key and not self.tls_cert):
            raise OptionError("TLS needs both --tls-ca-file and --tls-cert.")


# What shapes a model, and is stored with it. Where and how a job runs is not.
STORED_GROUPS: tuple[type[Group], ...] = (TextOptions, RowOptions, SoftmaxOptions, NeighborOptions)
