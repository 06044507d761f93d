"""Finds the score that cuts off the best share of a corpus, exactly and in bounded memory.

Each block's scores wait in the work directory. The bits of a float that is not negative sort as the
number does, so three histograms, each of the next eleven bits, settle the threshold.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.execution.predict.inference import Inference
from streamclf.models.selection import Verdicts, above, count_of
from streamclf.records import record
from streamclf.store.workspace import Workspace

_DIGIT = 11  # bits
_MOST_TASKS, _FEWEST_BLOCKS = 1024, 256  # in a task: their scores are a thousandth of their text


def _place(block: str) -> list[int]:
    """Of a block in the corpus: its split, and its number within that."""
    return list(map(int, block.split(".")))


@record
class Cut(NamedTuple):
    """Of the rows that score exactly the threshold, the earliest are kept."""

    threshold: float
    last_block: str  # that keeps such rows
    last_ties: int  # so many
    ties_left: int = 0  # in the whole corpus
    ties_of_split: Sequence[int] = ()  # that each keeps

    def keeps(self, scores: Array, block: str) -> Array:
        is_earlier = _place(block) < _place(self.last_block)
        ties = self.last_ties if block == self.last_block else len(scores) * is_earlier
        return above(scores, self.threshold, ties)


def _store(workspace: Workspace, scores: Array, block: str) -> str:
    workspace.write(f"scores/{block}", {"scores": np.ascontiguousarray(scores[:, 0])})
    return block


def stored_scores(workspace: Workspace, block: str) -> Array:
    return workspace.open(f"scores/{block}").read()["scores"]


def _histogram(workspace: Workspace, prefix: int, shift: int, blocks: Sequence[str]) -> Array:
    """Of the digit at `shift`, among the scores whose higher bits are `prefix`."""
    counts = np.zeros(1 << _DIGIT, np.int64)
    for block in blocks:
        scores = stored_scores(workspace, block)
        bits = scores[scores >= 0].view(np.uint32).astype(np.int64) >> shift
        counts += np.bincount(bits[bits >> _DIGIT == prefix] % len(counts), minlength=len(counts))
    return counts


def _ties(workspace: Workspace, threshold: float, blocks: Sequence[str]) -> list[int]:
    return [int((stored_scores(workspace, block) == threshold).sum()) for block in blocks]


def _select(inference: Inference, blocks: Sequence[str], share: float) -> Cut:
    job, workspace = inference.job, inference.job.workspace
    size = max(len(blocks) // _MOST_TASKS + 1, _FEWEST_BLOCKS)
    groups = [blocks[start : start + size] for start in range(0, len(blocks), size)]
    prefix, wanted = 0, None
    for shift in 2 * _DIGIT, _DIGIT, 0:
        histograms = job.map(partial(_histogram, workspace, prefix, shift), groups)
        counts = sum(histograms, np.zeros(1 << _DIGIT, np.int64))[::-1]
        wanted = count_of(share, int(counts.sum())) if wanted is None else wanted
        if not wanted:
            return Cut(1.0, "0.0", 0)
        place = int(np.searchsorted(np.cumsum(counts), wanted))
        prefix, wanted = (
            prefix << _DIGIT | len(counts) - 1 - place,
            wanted - int(counts[:place].sum()),
        )
    assert wanted
    threshold = float(np.uint32(prefix).view(np.float32))
    ties = np.concatenate(job.map(partial(_ties, workspace, threshold), groups))
    kept = np.diff(np.minimum(np.cumsum(ties), wanted), prepend=0)
    last, splits = np.flatnonzero(kept)[-1], [_place(block)[0] for block in blocks]
    of_split = np.bincount(splits, kept).astype(int).tolist()
    return Cut(threshold, blocks[last], int(kept[last]), int(ties.sum()) - wanted, of_split)


def find_cut(inference: Inference, verdicts: Verdicts, share: float) -> Cut:
    job = inference.job
    store = partial(_store, job.workspace)
    blocks = inference.map("Scoring", verdicts, store, "scores")
    with job.phase("Ranking"):
        return job.remember("cut", partial(_select, inference, blocks, share))
