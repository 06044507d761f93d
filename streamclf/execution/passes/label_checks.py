"""Stops a job whose labels are probably not the classes that the user means."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence

from streamclf.errors import DataError
from streamclf.models.classes import Classes
from streamclf.readers.labels import Labels, flag_of, without_brackets

log = logging.getLogger(__name__)

_JOINERS = "#|;,+/& "
_BRACKETED = re.compile(r"[\[({].*,.*[\])}]")


def _joined_by(names: Sequence[str], joiner: str) -> str | None:
    """One of the names, if many of them are other names joined by this."""
    if 5 * sum(joiner in name for name in names) < len(names):
        return None
    lists = [[part.strip() for part in without_brackets(name).split(joiner)] for name in names]
    alone = {parts[0] for parts in lists if len(parts) == 1}
    joined = {
        name: own for name, own in zip(names, lists, strict=True) if len(own) > 1 and all(own)
    }
    parts = [part for own in joined.values() for part in own]
    # Names such as "very good" and "sports/golf" have parts that never stand alone.
    stand_alone = 3 * sum(part in alone for part in parts) > 2 * len(parts)
    return min(joined) if stand_alone and 5 * len(joined) >= len(names) else None


def check_not_joined(classes: Classes, *, stop: bool) -> None:
    """For labels that were read without a --label-separator."""
    if classes.multilabel and (name := next(filter(_BRACKETED.fullmatch, classes.names), None)):
        raise DataError(
            f"Some labels were read as lists, but {name!r} is no such list. For lists without"
            " quotes, pass --label-separator ','; if each cell is one label, pass"
            " --label-separator none."
        )
    for joiner in _JOINERS:
        if not (name := _joined_by(classes.names, joiner)):
            continue
        finding = f"Labels such as {name!r} look like several labels joined by {joiner!r}."
        if not stop:
            return log.warning("%s For multi-label data, pass a list for each row.", finding)
        raise DataError(
            f"{finding} For multi-label data, pass --label-separator {joiner!r}; if each is one"
            " class, pass --label-separator none."
        )


def check_one_form(earlier: Classes, classes: Classes) -> None:
    """New labels that are the `earlier` ones written in another way would become new classes."""
    known = set(earlier.names)
    new = [name for name in classes.names if name not in known]
    are_flags = [flag_of(name) is not None for name in classes.names]
    if len(classes) > 2 and all(are_flags):
        raise DataError("The labels are written both as true and false and as 1 and 0. Use one.")
    if earlier and earlier.type != "str" and classes.type == "str":
        raise DataError(
            f"The model's classes are of type {earlier.type}, and the new label {new[0]!r} is not."
        )
    are_new_flags = new and all(flag_of(name) is not None for name in new)
    if earlier.multilabel and are_new_flags and not any(map(str.isdigit, earlier.names)):
        raise DataError(
            f"The model's labels have names, such as {earlier.names[0]!r}, and the new ones are"
            " only 0 and 1. Write them as they were in training."
        )


def _as_ids(different: int, labels: int, column: str) -> str | None:
    if labels < 20 or different <= 0.9 * labels:
        return None
    return (
        f"Column {column!r} has {different:,} different labels among {labels:,}, so it probably"
        " holds unique ids and not classes. Choose another with --label."
    )


def new_ids(known: Classes, classes: Classes, labels: int, column: str) -> str | None:
    """The finding, if an update's or a stream's `labels` are ids. A few may each be a new class."""
    new = len(classes) - len(known)
    return _as_ids(new, labels, column) if new > len(known) else None


def warn_of_ids(sample: Sequence[Labels], column: str, *, is_whole: bool) -> None:
    """For a dry run. Few of very many classes meet in a sample, but ids never do."""
    if any(own.has_columns or own.vector_length for own in sample):
        return
    different = len({name for own in sample for name in own.names})
    labels = sum(len(own.codes) for own in sample)
    if (is_whole or different == labels) and (finding := _as_ids(different, labels, column)):
        verdict = "The job would be refused." if is_whole else "Judging by a sample:"
        log.warning("%s %s", verdict, finding)


def check_classes(classes: Classes, column: str, *, may_be_unique: bool) -> None:
    if len(classes) < 2:
        only = f"one class only, {classes.names[0]!r}" if classes.names else "no class"
        raise DataError(f"Column {column!r} holds {only}; a classifier needs two. Check --label.")
    if not may_be_unique and (finding := _as_ids(len(classes), sum(classes.rows), column)):
        raise DataError(finding)
    if len({name.casefold() for name in classes.names}) == len(classes):
        return
    spellings = defaultdict(list)
    for name in classes.names:
        spellings[name.casefold()].append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        shown = "; ".join(" and ".join(map(repr, names)) for names in alike[:3])
        log.warning("Labels that differ only in case are kept apart: %s.", shown)
