"""What to fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from streamclf.features.registry import Vectorising
from streamclf.models.classes import Classes
from streamclf.models.linear.layout import weights_per_feature
from streamclf.models.model import Model
from streamclf.options import RowOptions, TextOptions


def _no_weights(classes: int) -> int:
    """Without weights, a term still takes as much room as two while it is searched or written."""
    return 2


@dataclass(frozen=True)
class Needs:
    """What a kind of model asks of the two passes."""

    classifies: bool = True  # so it needs classes, and has no use for rows without a label
    stores_rows: bool = False  # with their ids, and unweighted
    keeps_single_terms: bool = False  # those of one document, however large the corpus
    weights_per_feature: Callable[[int], int] = _no_weights  # given the number of classes


LINEAR = Needs(weights_per_feature=weights_per_feature)
NEIGHBORS = Needs(stores_rows=True)
VECTORS = Needs(classifies=False, stores_rows=True)


@dataclass(frozen=True)
class FitSpec:
    needs: Needs
    text: TextOptions
    rows: RowOptions
    options: Mapping[str, Any]  # all of them, for the model to record
    earlier: Model | None = None  # to continue from
    classes: Classes = field(default_factory=Classes)  # known beforehand
    label_columns: bool = False  # those were columns, so they keep their order
    encoder: Vectorising | None = None  # fitted beforehand
    labelled: bool = True
    tuning: bool = False  # the tokens must serve other text options too
    incremental: bool = False  # these rows are one batch of many
