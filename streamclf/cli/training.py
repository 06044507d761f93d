"""The commands that make models."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import streamclf as sc
from streamclf.cli.commands import command
from streamclf.cli.display import print_json, print_table
from streamclf.cli.flags import JSON, LABELLED_DATA, Flag, Values, flags, refuse, take
from streamclf.cli.paths import take_reading
from streamclf.cli.recipes import train_command
from streamclf.cli.summary import InterruptedWithResult
from streamclf.options import (
    ColumnOptions,
    FileOptions,
    NeighborOptions,
    RowOptions,
    RunOptions,
    SoftmaxOptions,
    TextOptions,
    TuneOptions,
)
from streamclf.wording import printable, readable_size, shown
lazy from streamclf.readers.libsvm_indexes import IndexBaseError, counted_differently

log = logging.getLogger(__name__)

_OUTPUT = Flag("-o", "--output", metavar="MODEL", help="The model file to write.")
_VALIDATION = Flag(
    "--validation",
    heading=str(SoftmaxOptions.__doc__),
    metavar="DATA",
    multiple=True,
    help="Watch these rows, and hold none out.",
)
_DRY_RUN = Flag("--dry-run", is_flag=True, help="Only estimate rows, space, memory and model size.")
_INPUT = [*flags(ColumnOptions), *flags(FileOptions), *flags(TextOptions), *flags(RowOptions)]


def _output(values: Values) -> str:
    if "output" not in values:
        raise click.UsageError("Missing option '-o' / '--output'.")
    return values.pop("output")


def _corpora(values: Values) -> tuple[Any, Any]:
    """The training data, and the validation data if there is any."""
    read, validation = take_reading(values), values.pop("validation", None)
    return read(values.pop("data")), validation and read(validation)


@contextmanager
def _advising_on_validation(corpus: Any, validation: Any) -> Iterator[None]:
    """In Python each corpus has a shift of its own, but --index-shift moves both."""
    try:
        yield
    except IndexBaseError as error:
        if not validation or any(error.source == source.name for source in corpus.sources):
            raise
        raise counted_differently(error.source, "the training data") from None


def _refuse_idle_id(values: Values) -> None:
    """Softmax stores no ids, so all that naming one can do is keep it out of the features."""
    if values.get("features") != "all":
        refuse(values, "needs --classifier knn, or --features all to leave the column out", "id")


def _dry_run(estimator: Any, corpus: Any, as_json: bool) -> Values:
    estimate = estimator.estimate(corpus)
    if as_json:
        print_json(estimate)
    else:
        sizes = {
            name.removesuffix("_bytes"): readable_size(v)
            for name, v in estimate.items()
            if "bytes" in name
        }
        counts = {name.replace("_", " "): v for name, v in estimate.items() if "bytes" not in name}
        print_table(list((counts | sizes).items()), ["Estimated", ""])
    return estimate


def _finished(estimator: Any, output: str) -> Values:
    log.info("Saved %s after %.1f s.", output, sum(estimator.seconds_.values()))
    model = estimator.model_
    return {**model.training, "model_options": model.options, "seconds": estimator.seconds_}


@command(
    *LABELLED_DATA,
    _OUTPUT,
    Flag(
        "--classifier",
        type=click.Choice(["softmax", "knn"], False),
        help="Softmax regression, or nearest neighbours. Default: softmax.",
    ),
    _DRY_RUN,
    JSON,
    *_INPUT,
    *flags(SoftmaxOptions),
    _VALIDATION,
    Flag(
        "--from",
        "start_from",
        heading=str(SoftmaxOptions.__doc__),
        metavar="MODEL",
        help="Update this model with the new rows.",
    ),
    *flags(NeighborOptions),
    *flags(RunOptions),
    foremost=[
        "--output",
        "--text",
        "--label",
        "--features",
        "--class",
        "--classifier",
        "--from",
        "--memory",
    ],
)
def train(values: Values) -> Values:
    """Train a model on files, globs, folders or URLs.

    Most jobs need only the common options.

    \b
      streamclf train reviews.csv --text body --label stars -o reviews.model
      streamclf train payments.csv --features all --label outcome -o payments.model
      tail -F events.jsonl | streamclf train - --online --save-every 10000 -o live.model
    """
    is_knn = values.pop("classifier", None) == "knn"
    dry_run = values.pop("dry_run", False)
    if is_knn:
        names = [each.name for each in SoftmaxOptions.declared()]
        refuse(
            values,
            "applies to softmax, not to --classifier knn",
            *names,
            "validation",
            "start_from",
        )
    else:
        refuse(values, "needs --classifier knn", *(n.name for n in NeighborOptions.declared()))
        _refuse_idle_id(values)
    if not dry_run:
        refuse(values, "needs --dry-run", "json")
    else:
        refuse(values, "is not part of --dry-run's estimate", "start_from", "validation", "online")
    output = values.pop("output", "") if dry_run else _output(values)
    as_json = values.pop("json", False)
    start_from = values.pop("start_from", None)
    corpus, validation = _corpora(values)
    estimator: Any = sc.KNeighborsClassifier(**values) if is_knn else sc.SoftmaxClassifier(**values)
    if dry_run:
        return _dry_run(estimator, corpus, as_json)
    extras = {} if is_knn else {"validation": validation, "start_from": start_from}
    with _advising_on_validation(corpus, validation):
        try:
            estimator.fit(corpus, output=output, **extras)
        except KeyboardInterrupt as interruption:
            if values.get("online") and hasattr(estimator, "model_"):
                raise InterruptedWithResult(_finished(estimator, output)) from interruption
            raise
    return _finished(estimator, output)


@command(
    *LABELLED_DATA,
    _OUTPUT,
    *flags(TuneOptions),
    *_INPUT,
    *flags(SoftmaxOptions, without=["online", "save_every"]),
    _VALIDATION,
    *flags(RunOptions, without=["resume"]),
)
def tune(values: Values) -> Values:
    """Search for good options, then train with them.

    Options that you give stay fixed. Prints the train command that gives the same model.

    \b
      streamclf tune reviews.csv --time-limit 120 -o reviews.model
    """
    _refuse_idle_id(values)
    given, output = dict(values), _output(values)
    corpus, validation = _corpora(values)
    with _advising_on_validation(corpus, validation):
        estimator = sc.tune(corpus, validation=validation, output=output, **values)
    take(given, TuneOptions)
    given.pop("storage_options", None)  # keys do not belong in a log
    recipe = shown(train_command(train, given | estimator.tuned_))
    click.echo(printable(recipe))
    return _finished(estimator, output) | {"train_command": recipe, "trials": estimator.trials_}


@command(
    *LABELLED_DATA,
    Flag("-o", "--output", metavar="FOLDER", help="The folder to write."),
    Flag("--from", "start_from", metavar="FOLDER|FILE", help="Reuse this fitted vectoriser."),
    _DRY_RUN,
    JSON,
    *flags(ColumnOptions, without=["weight", "index_shift"]),
    *flags(FileOptions),
    *flags(TextOptions),
    *flags(RowOptions),
    *flags(RunOptions),
)
def vectorize(values: Values) -> Values:
    """Write text or a table as shards of sparse rows.

    SciPy opens the shards, and train takes the folder as its data.

    \b
      streamclf vectorize reviews.csv -o features
    """
    if not values.get("dry_run"):
        refuse(values, "needs --dry-run", "json")
    dry_run, as_json = values.pop("dry_run", False), values.pop("json", False)
    output = values.pop("output", "") if dry_run else _output(values)
    corpus, _ = _corpora(values)
    start_from = values.pop("start_from", None)
    vectorizer = sc.load(start_from, **values) if start_from else sc.Vectorizer(**values)
    if not isinstance(vectorizer, sc.Vectorizer):
        raise sc.OptionError(f"--from needs a vectoriser, and {start_from} is a classifier.")
    if dry_run:
        return _dry_run(vectorizer, corpus, as_json)
    return _finished(vectorizer.write(corpus, output), output) | dict(vectorizer.written_)
