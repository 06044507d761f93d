"""The commands that look into models and scratch data."""

import logging

import click

import streamclf as sc
from streamclf.cli.applying import DELIVERY, READING, deliver, open_classifier, open_data
from streamclf.cli.commands import command
from streamclf.cli.display import print_json, print_table
from streamclf.cli.flags import JSON, MODEL, Flag, Values, flags, refuse
from streamclf.cli.paths import location
from streamclf.options import NeighborOptions, RunOptions
lazy from streamclf.store.job_folders import clean as remove_idle_jobs

log = logging.getLogger(__name__)

_EXPLAINED_CLASSES = 1200
_STORAGE = flags(RunOptions, only=["storage_options"])


@command(
    MODEL,
    click.Argument(["data"], nargs=-1),
    Flag("--document", metavar="TEXT", multiple=True, help="Explain this text instead of files."),
    Flag(
        "--top",
        type=click.IntRange(1),
        metavar="N",
        help="Terms shown. Default: 10 for a class, all for a row.",
    ),
    JSON,
    *DELIVERY,
    *READING,
    *flags(NeighborOptions, without=["metric", "no_label"]),
    *flags(RunOptions),
)
def explain(values: Values) -> Values:
    """Show the strongest terms of each class, or of each row.

    \b
      streamclf explain reviews.model
      streamclf explain reviews.model --document 'arrived broken'
    """
    classifier, as_json = open_classifier(values), values.pop("json", False)
    if "data" in values:
        refuse(values, "and DATA exclude each other", "document")
        return deliver(classifier.explain, open_data(values), values)
    refuse(
        values,
        "needs DATA",
        *(str(each.name) for each in READING if each.name != "storage_options"),
    )
    if "document" in values:
        return deliver(classifier.explain, list(values.pop("document")), values)
    refuse(values, "needs DATA or --document", *(str(each.name) for each in DELIVERY))
    if isinstance(classifier, sc.KNeighborsClassifier):
        if classifier.no_label:
            raise sc.ModelError(
                "An index built with --no-label has no labels to explain. Use neighbors."
            )
        raise sc.OptionError("A k-NN model has no terms for its classes. Give DATA or --document.")
    terms = classifier.top_terms(values.get("top", 10))
    if as_json:
        print_json(
            {label: [{"term": t, "weight": w} for t, w in own] for label, own in terms.items()}
        )
    else:
        shown = list(terms.items())[:_EXPLAINED_CLASSES]
        print_table(
            [(label, ", ".join(t for t, _ in own)) for label, own in shown],
            ["label", "strongest terms"],
        )
        if hidden := len(terms) - len(shown):
            click.echo(f"... and {hidden:,} more classes, which --json shows.")
    return {}


@command(click.Argument(["work_dir"], default="."), *_STORAGE, summarised=False)
def clean(values: Values) -> None:
    """Remove the scratch data of interrupted jobs.

    Running jobs, and files that streamclf did not write, are left alone.
    """
    removed = remove_idle_jobs(location(values["work_dir"], values))
    for folder in removed:
        log.info("Removed %s.", folder)
    if not removed:
        log.info(
            "There is no scratch data of a finished or interrupted job in %s.", values["work_dir"]
        )
