"""Finds good options for softmax regression, then trains with them."""

from typing import Any, Unpack

from streamclf.errors import OptionError
from streamclf.estimators.inputs import as_corpora
from streamclf.estimators.softmax import SoftmaxClassifier
from streamclf.execution.softmax.tuning.search import search_options
from streamclf.options import SoftmaxOptions, TuneOptions
from streamclf.options.keywords import ForTune
from streamclf.options.values import Path
from streamclf.store.outputs import check_output


def tune(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    validation: Any = None,
    output: Path | None = None,
    **options: Unpack[ForTune],
) -> SoftmaxClassifier:
    """Search for `time_limit` seconds on held-out rows, and return a model trained on all rows.

    `objective` names the metric. Any other option is one of `SoftmaxClassifier`, and stays fixed.
    The model's `tuned_` holds the options that were found, and `trials_` what was tried.
    """
    tuning = TuneOptions.pick(options)
    fixed: dict[str, Any] = {
        name: value for name, value in options.items() if name not in tuning.values()
    }
    classifier = SoftmaxClassifier(**fixed)
    corpora = as_corpora(X, y, sample_weight, validation)
    if any(corpus.reads_once for corpus in corpora):
        raise OptionError(
            "tune reads its input more than once, which a pipe or an iterator does not allow."
        )
    location = None if output is None else classifier._destination(output)
    if location:
        check_output(location, "model", corpora)
    spec = classifier._spec(corpora[0])
    training = SoftmaxOptions.pick(fixed)
    with classifier._job(corpora, location) as job:
        held_out = corpora[1] if corpora[1:] else None
        tuned, trials = search_options(job, corpora[0], held_out, spec, training, tuning, fixed)
    classifier.set_params(**tuned).fit(corpora[0], validation=held_out, output=output)
    classifier.tuned_, classifier.trials_ = tuned, trials
    return classifier
