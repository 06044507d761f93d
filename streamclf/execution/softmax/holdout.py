"""Settles which rows judge a model, and which of those it must be trained on all the same.

Rows are held out by their content, so that a copy cannot vouch for its twin. That would take a
whole template out of training, or most of a rare class. Such rows are released to it again.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.mixing import (
    MixedBlock,
    held_out_examples,
    read_examples,
    write_examples,
)
from streamclf.features.packing import Packing
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.layout import MOST_EXACT_CLASSES
from streamclf.models.model import Model
from streamclf.options import SoftmaxOptions
from streamclf.store.workspace import Files, Workspace
from streamclf.wording import counted

log = logging.getLogger(__name__)

SMALL_CORPUS = 200_000  # rows. Up to here, the final model is trained again on all rows
_MOST_ROWS, _FEWEST_ROWS = 10_000, 50
_MOST_OF_A_LARGE_CORPUS = 0.02  # since the final model goes without them
_TEMPLATE_COPIES = 10  # a row that came this often will come again, and should be learned


class Holdout(NamedTuple):
    file: Files | None = None  # of the rows that judge the model
    rows: int = 0  # that training leaves out
    released: Array = np.empty(0, np.uint32)  # groups of copies that it does not leave out

    def leaves_out(self, examples: Examples) -> Array:
        return (examples.groups > 0) & ~np.isin(examples.groups, self.released)

    def read(self, workspace: Workspace) -> Examples:
        assert self.file
        return read_examples(workspace, Slab(self.file)).unpacked(Packing())

    def reweighted(self, job: Job, name: str, factors: Array) -> Holdout:
        """With each column times its factor, and the rows of unit length again."""
        if not self.file:
            return self
        stored = read_examples(job.workspace, Slab(self.file))
        examples = stored.unpacked(Packing(column_weights=factors))
        return self._replace(file=_write(job, Files(f"{name}-holdout", ["weighted"]), examples))


def _write(job: Job, file: Files, examples: Examples) -> Files:
    packed = examples._replace(rows=Packing().pack(examples.plain_rows))
    write_examples(job.workspace, file.names[0], [packed])
    return file


def is_trained_again(rows: int, classes: int) -> bool:
    """With very many classes, the held-out rows would need another layout of the weights."""
    return rows <= SMALL_CORPUS and classes <= MOST_EXACT_CLASSES


def held_out_share(rows: int, options: SoftmaxOptions, classes: int) -> float:
    share = min(options.holdout, _MOST_ROWS / rows)
    share = share if is_trained_again(rows, classes) else min(share, _MOST_OF_A_LARGE_CORPUS)
    return share if share * rows >= _FEWEST_ROWS else 0


def _store(job: Job, name: str, examples: Examples) -> Files:
    examples.targets.weights[:] /= examples.targets.weights.max()
    return _write(job, Files(f"{name}-holdout", ["rows"]), examples)


def _groups_of_rare_classes(blocks: Sequence[MixedBlock], model: Model) -> set[int]:
    """Those that would take too much of a class out of training."""
    if model.classes.multilabel and is_trained_again(model.training["rows"], len(model.classes)):
        return set()  # most rows have some rare label, and all of them reach the final model
    pairs, lost = [pair for block in blocks for pair in block.group_classes], Counter[int]()
    for _, label, rows in pairs:
        lost[label] += rows
    # Among very many classes the rare ones are the rule, and held-out rows must stand for them.
    most = 1 if len(model.classes) > MOST_EXACT_CLASSES else 0.5
    return {group for group, label, _ in pairs if lost[label] >= most * model.classes.rows[label]}


def _with_few_copies(examples: Examples, most: int) -> Array:
    """The places of the first `most` rows of each group."""
    order = np.argsort(examples.groups, kind="stable")
    groups = examples.groups[order]
    return np.sort(order[np.arange(len(order)) - np.searchsorted(groups, groups) < most])


def choose_holdout(
    job: Job,
    name: str,
    blocks: Sequence[MixedBlock],
    model: Model,
    packing: Packing,
    *,
    fitted_on_them: bool,
) -> Holdout:
    """`fitted_on_them` tells whether the encoder counted these rows."""
    sizes = Counter[int]()
    for group, rows in (pair for block in blocks for pair in block.group_rows):
        sizes[group] += rows
    templates = {group for group, rows in sizes.items() if rows >= _TEMPLATE_COPIES}
    rare = _groups_of_rare_classes(blocks, model) - templates
    if not (examples := held_out_examples(job, name, blocks)):
        return Holdout()
    examples = examples.unpacked(packing, np.argsort(examples.keys))

    # A template is judged as new data will find it: already learned. But no one may drown the rest.
    places = _with_few_copies(examples, max(_TEMPLATE_COPIES, sizes.total() // _FEWEST_ROWS))
    examples = examples.take(places[~np.isin(examples.groups[places], list(rare))])
    if len(examples.keys) < _FEWEST_ROWS / 2:
        return Holdout()
    released = np.array(sorted(templates | rare), np.uint32)
    if fitted_on_them:
        unseen = ~np.isin(examples.groups, released)
        examples = examples._replace(rows=model.encoder.as_if_unseen(examples.plain_rows, unseen))
    left_out = sizes.total() - sum(sizes[group] for group in released.tolist())
    return Holdout(_store(job, name, examples), left_out, released)


def validation_holdout(
    job: Job, name: str, blocks: Sequence[MixedBlock], model: Model, packing: Packing
) -> Holdout:
    if unknown := sum(block.rows - block.held_rows for block in blocks):
        message = "Left out %s with weight 0 or a label never trained on."
        log.warning(message, counted(unknown, "validation row"))
    if not (examples := held_out_examples(job, name, blocks)):
        raise DataError("The validation data has no label that the training data has.")
    examples = examples.unpacked(packing, np.argsort(examples.keys))
    return Holdout(_store(job, name, examples))
