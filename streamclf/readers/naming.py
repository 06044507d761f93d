"""Settles which columns a job reads."""

import re
from collections.abc import Callable
from dataclasses import replace

from streamclf.errors import DataError, OptionError
from streamclf.options import ColumnOptions
from streamclf.readers.batch import Request
from streamclf.readers.columns import no_column, plain
from streamclf.spaces import CATEGORIES, CATEGORY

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


def _as_the_model_has_them(named: ColumnOptions, remembered: Request) -> None:
    """A model settled these, so they may only be repeated."""
    inputs = remembered.text + remembered.features
    kinds = dict(zip(map(plain, inputs), remembered.kinds, strict=False))
    for name in named.categories or ():
        if plain(name) not in kinds or kinds[plain(name)].name not in (
            CATEGORY.name,
            CATEGORIES.name,
        ):
            raise OptionError(f"--categories names {name!r}, which is no category in the model.")
    for name in named.ignore or ():
        if plain(name) in map(plain, inputs):
            raise OptionError(f"--ignore names {name!r}, which the model needs.")


def _all_features(
    named: ColumnOptions, labels: tuple[str, ...], names: list[str]
) -> tuple[str, ...]:
    for flag, wanted in ("--ignore", named.ignore), ("--categories", named.categories):
        for name in wanted or ():
            if plain(name) not in map(plain, names):
                raise no_column(name, names, flag)
    taken = *labels, named.id, named.weight, *(named.text or ()), *(named.ignore or ())
    others = {plain(name) for name in taken if name}
    features = tuple(
        name for name in names if plain(name) not in others and not is_saved_index(name)
    )
    if not features and not named.text:
        cause = "no column beside the label" if names else "no column: the data is empty"
        raise DataError(f"--features all found {cause}.")
    return features


def _new_inputs(named: ColumnOptions, request: Request, features: tuple[str, ...]) -> Request:
    """Naming a column as a category makes it a feature too."""
    text, spelled = named.text or (), {plain(name): name for name in features}
    for flag, names in ("--categories", named.categories), ("--text", text):
        for name in names or ():
            if plain(name) in map(plain, named.ignore or ()):
                raise OptionError(f"--ignore and {flag} both name {name!r}.")
    categories = tuple(spelled.get(plain(name), name) for name in named.categories or ())
    features += tuple(name for name in categories if plain(name) not in spelled)
    if both := [name for name in text if plain(name) in map(plain, features)]:
        raise OptionError(f"Column {both[0]!r} is named both with --text and as a feature.")
    return replace(request, text=text, features=features, categories=categories)


def _known_inputs(named: ColumnOptions, remembered: Request) -> tuple[tuple[str, ...], ...]:
    text, features = named.text or (), named.features or ()
    if features == ("all",):  # by name, so that another order or an extra column does no harm
        text, features = text or remembered.text, remembered.features
    elif remembered.kinds:
        text = text or remembered.text
        features = features and features + tuple(
            n for n in named.categories or () if plain(n) not in map(plain, features)
        )
        features = features or remembered.features
    if remembered.kinds and (len(text), len(features)) != (
        len(remembered.text),
        len(remembered.features),
    ):
        own = ", ".join(remembered.text + remembered.features)
        raise OptionError(
            f"--text and --features must name as many columns as the model has: {own}."
        )
    if text and features and not remembered.kinds:
        raise OptionError(
            "This model reads text or numbers, so it takes --text or --features, not both."
        )
    if remembered.header:  # without one, a column's number says only where it stands
        text = _in_known_order(text, remembered.text)
        features = _in_known_order(features, remembered.features)
        _refuse_misplaced(features, remembered.features)
    return text, features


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
    is_new = not (remembered.text or remembered.features)
    if not is_new:
        _as_the_model_has_them(named, remembered)
    elif not named.features:
        named.refuse("needs --features all", "ignore")
        if not named.text:
            named.refuse("needs --features or --text", "categories")
    if named.features == ("all",) and remembered.features in ((), MATRIX):
        features = _all_features(named, labels, available(replace(request, text=(), features=())))
        request = replace(_new_inputs(named, request, features), takes_all=True)
    elif is_new and (named.text or named.features):
        request = _new_inputs(named, request, named.features or ())
    elif named.text or named.features:
        text, features = _known_inputs(named, remembered)
        request = replace(request, text=text, features=features)
    elif is_new:
        request = replace(request, text=TEXTS)
    inputs = {*map(plain, request.text + request.features)}
    for label in request.labels:
        if plain(label) in inputs:
            raise OptionError(f"Column {label!r} cannot be both the label and an input.")
    return request
