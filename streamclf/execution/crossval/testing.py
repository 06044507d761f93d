"""Has a fold's model answer for the fold's own rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from streamclf.arrays import Array, Rows, owners_of
from streamclf.execution.crossval.roster import Roster
from streamclf.execution.passes.first_pass import SpilledBlock
from streamclf.execution.predict.inference import Examine, Examiner
from streamclf.execution.reduce.tree import concatenate
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.features.encoder import Arrays
from streamclf.kernels.rows import take_segments
from streamclf.metrics.folds import Suspect, Verdicts, likeliest_wrong
from streamclf.metrics.tally import Focus, Tally, Truth, tally
from streamclf.models.answers import Answers
from streamclf.models.model import Model
from streamclf.models.results import MULTILABEL_THRESHOLD
from streamclf.store.workspace import Workspace

Encode = Callable[[SpilledBlock, Array], Rows]  # of a block, and places among its used rows
_TASKS_A_THREAD = 2  # with fewer, a search is divided among the threads instead


class Portion(Protocol):
    """The blocks that one task tests, and where it gets their rows."""

    @property
    def blocks(self) -> Sequence[SpilledBlock]: ...

    def open(self, workspace: Workspace, model: Model) -> Encode: ...


class Trained(NamedTuple):
    """A fold's model, and what it is to be tested on."""

    model: Broadcast[Model]
    portions: Sequence[Portion]


class Findings(NamedTuple):
    tally: Tally
    suspects: list[Suspect]

    @classmethod
    def total(cls, parts: Iterable[Findings]) -> Findings:
        total, suspects = Tally(), list[Suspect]()
        for part in parts:
            total.add(part.tally)
            suspects = likeliest_wrong(suspects + part.suspects)
        return cls(total, suspects)


def _guesses(answers: Answers, rows: Array) -> Arrays:
    """Every label that is predicted for rows that may have several."""
    is_guessed = answers.probabilities >= MULTILABEL_THRESHOLD
    owners = rows[owners_of(answers.offsets)[is_guessed]]
    return {"guess_rows": owners, "guesses": answers.classes[is_guessed]}


@dataclass(frozen=True)
class _Testing:
    workspace: Workspace
    model: Broadcast[Model]
    fold: int
    focus: Focus
    examine: Examine
    pieces: int  # into which a block's rows are cut, where the evidence for a row is large
    keeps_answers: bool

    def _suspects(self, verdicts: Verdicts, truth: Truth, numbers: Array) -> Iterator[Suspect]:
        typed = self.model.get().classes.typed
        for at in verdicts.most_doubtful(truth.multilabel).tolist():
            own = truth.classes[slice(*np.searchsorted(truth.rows, [at, at + 1]))]
            labels = typed[own].tolist()
            given = labels if truth.multilabel else labels[0], float(verdicts.label_probability[at])
            instead = typed.item(verdicts.predicted[at]), float(verdicts.probability[at])
            yield Suspect(int(numbers[at]), self.fold, *given, *instead)

    def _test_block(self, encode: Encode, block: SpilledBlock) -> Iterator[Findings]:
        model, roster = self.model.get(), Roster(self.workspace, block.name)
        if not len(tested := np.flatnonzero(roster.folds == self.fold)):
            return
        classes, kept = model.classes, []
        (offsets, labels), places = roster.labels(classes), roster["places"].astype(np.int64)
        for rows in np.array_split(tested, min(self.pieces, len(tested))):
            ends, own = take_segments(offsets, rows, labels)
            known = classes.names, len(classes), classes.multilabel
            truth = Truth(owners_of(ends), own, *known, self.focus)
            evidence = self.examine(model, encode(block, rows))
            answers = evidence.answer(truth.question(np.arange(len(rows))))
            verdicts, result = Verdicts.of(answers, truth), tally(answers, truth)
            result.mistakes.clear()  # the suspects take their place
            suspects = self._suspects(verdicts, truth, block.first_row + places[rows])
            yield Findings(result, list(suspects))
            guesses = _guesses(answers, rows) if classes.multilabel else {}
            kept.append({"rows": rows, **verdicts._asdict(), **guesses})
        if self.keeps_answers:
            self.workspace.write(answers_file(block.name, self.fold), concatenate(kept))

    def __call__(self, portion: Portion) -> Findings:
        encode = portion.open(self.workspace, self.model.get())
        found = Findings.total(
            each for block in portion.blocks for each in self._test_block(encode, block)
        )
        report_progress(found.tally.rows)
        return found


def answers_file(block: str, fold: int) -> str:
    return f"answers/{block}-{fold}"


def answer_for_fold(
    job: Job,
    workspace: Workspace,
    fold: int,
    trained: Trained,
    examiner: Examiner,
    focus: Focus,
    *,
    keeps_answers: bool,
) -> Findings:
    """`workspace` is the one that all folds share."""
    model, portions = trained
    is_short = len(portions) < _TASKS_A_THREAD * job.executor.threads
    divided = examiner.divided(job, model) if is_short else None
    pieces = max(int(examiner.growth / 2), 1)  # a fold has at most about half of a block's rows
    work = _Testing(workspace, model, fold, focus, divided or examiner, pieces, keeps_answers)
    if divided:
        return Findings.total(map(work, portions))
    largest = max(block.size for portion in portions for block in portion.blocks)
    load = job.budget.load_of_block(largest * model.get().encoder.growth)
    return Findings.total(job.map(work, portions, load=load))
