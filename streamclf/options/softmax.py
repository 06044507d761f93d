"""The options of softmax regression, and of tuning it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from streamclf.options import values as v
from streamclf.options.group import Group, option
from streamclf.options.values import Size


@dataclass(frozen=True)
class SoftmaxOptions(Group):
    """Softmax regression"""

    epochs: int | None = option(None, v.whole(1, 100_000), "N", "Most passes over the rows.")
    rate: float | None = option(None, v.real(0, 1e6, above=True), "X", "Initial learning rate.")
    l2: float = option(0.0, v.real(0), "X", "Ridge penalty on the mean loss.")
    l1: float = option(0.0, v.real(0), "X", "Lasso penalty on the mean loss.")
    bias: bool = option(True, v.switch, "", "Fit no intercept.")
    batch_size: int | None = option(None, v.whole(1, 4096), "N", "Rows in a minibatch.")
    lanes: int | None = option(None, v.whole(1, 1024), "N", "SGD runs that work side by side.")
    class_weight: str | dict[str, float] | None = option(
        None, v.class_weights, "balanced|A=X,B=Y", "Weights of the classes."
    )
    holdout: float = option(0.2, v.real(0, 0.5), "SHARE", "Most rows held out; 0 for none.")
    early_stopping: bool = option(True, v.switch, "", "Run every epoch, whatever is held out.")
    calibrate: bool = option(True, v.switch, "", "Leave probabilities as trained.")
    max_model_size: int | None = option(None, v.size, "SIZE", "Shrink the model file to fit.")
    online: bool = option(False, v.switch, "", "Learn in one pass, as the rows arrive.")
    save_every: int | None = option(None, v.whole(1), "ROWS", "With --online, save this often.")

    def check(self) -> None:
        if not self.online:
            self.refuse("needs --online", "save_every")


class SoftmaxKeywords(TypedDict, total=False):
    epochs: int | None
    rate: float | None
    l2: float
    l1: float
    bias: bool
    batch_size: int | None
    lanes: int | None
    class_weight: str | Mapping[Any, float] | None
    holdout: float
    early_stopping: bool
    calibrate: bool
    max_model_size: Size | None
    online: bool
    save_every: int | None


@dataclass(frozen=True)
class TuneOptions(Group):
    """Tuning"""

    time_limit: float = option(60.0, v.real(0, above=True), "SECONDS", "Time for the search.")
    objective: str = option(
        "accuracy",
        v.one_of("accuracy", "macro_f1", "weighted_f1", "log_loss", "roc_auc", "average_precision"),
        "NAME",
        "accuracy, macro_f1, weighted_f1, log_loss, roc_auc or average_precision.",
    )


class TuneKeywords(TypedDict, total=False):
    time_limit: float
    objective: str
