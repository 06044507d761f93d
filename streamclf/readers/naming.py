"""Settles which columns a job reads."""

import re
from collections.abc import Callable
from dataclasses import replace

from streamclf.errors import DataError, OptionError
from streamclf.options import ColumnOptions
from streamclf.readers.batch import Request
from streamclf.readers.columns import plain

# What a model remembers of inputs that came as bare texts or a bare matrix.
TEXTS, MATRIX = ("text",), ("features",)
LABELS = ("label",)


def is_saved_index(name: str) -> bool:
    """pandas saves row numbers under a blank name, and gives them this one when it reads them."""
    return bool(re.fullmatch(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__", name))


def _in_known_order(named: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    """A model's own names go by name, in any order. Other names stand in for them by position."""
    for spelled in str, plain:
        if sorted(map(spelled, named)) == sorted(order := list(map(spelled, known))):
            places = {name: place for place, name in enumerate(order)}
            return tuple(sorted(named, key=lambda name: places[spelled(name)]))
    return named


def _refuse_misplaced(named: tuple[str, ...], known: tuple[str, ...]) -> None:
    """Among new names, one of the model's own in another place could be meant either way."""
    places = {plain(name): place for place, name in enumerate(known)}
    for place, (name, usual) in enumerate(zip(named, known, strict=False)):
        if len(named) == len(known) and plain(name) != plain(usual) and plain(name) in places:
            raise OptionError(
                f"--features has {name!r} in place {place + 1}, and the model has it in place"
                f" {places[plain(name)] + 1}. With new names among them, columns go by position:"
                " list them in the model's order."
            )


def choose_columns(
    named: ColumnOptions,
    remembered: Request,
    labelled: bool,
    available: Callable[[Request], list[str]],
) -> Request:
    """Columns that the user `named` come first, then those a model remembers, then the defaults."""
    labels = named.label or remembered.labels or LABELS
    request = replace(
        remembered,
        labels=labels if labelled else (),
        label_separator=named.label_separator or remembered.label_separator,
        id=named.id,
        weight=named.weight,
        index_shift=named.index_shift,
    )
    if len({*map(plain, labels)}) < len(labels):
        raise OptionError("--label names the same column twice.")
    if named.features == ("all",) and remembered.features not in ((), MATRIX):
        return request  # by name, so that another order or an extra column does no harm
    if named.features == ("all",):
        others = {plain(name) for name in (*labels, named.id, named.weight) if name}
        names = available(replace(request, text=(), features=()))
        features = tuple(
            name for name in names if plain(name) not in others and not is_saved_index(name)
        )
        if not features:
            raise DataError("--features all found no column beside the label.")
        return replace(request, text=(), features=features)
    if named.text or named.features:
        text, features = named.text or (), named.features or ()
        if remembered.header:  # without one, a column's number says only where it stands
            text = _in_known_order(text, remembered.text)
            features = _in_known_order(features, remembered.features)
            _refuse_misplaced(features, remembered.features)
        request = replace(request, text=text, features=features)
    elif not request.text and not request.features:
        request = replace(request, text=TEXTS)
    for label in request.labels:
        if plain(label) in map(plain, request.text + request.features):
            raise OptionError(f"Column {label!r} cannot be both the label and an input.")
    return request
