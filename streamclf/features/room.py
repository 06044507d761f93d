"""What to say when the features do not fit in the memory budget."""

import logging

from streamclf.budget import BASELINE, Budget
from streamclf.errors import DataError
from streamclf.features.encoder import EncoderSpec
from streamclf.wording import readable_size

log = logging.getLogger(__name__)

_ROUNDING = 1.01  # so that the size is still enough once it is printed with three digits


def memory_for(model_bytes: float) -> float:
    """The budget whose half for the model is so large."""
    return _ROUNDING * (BASELINE + 2 * model_bytes)


def memory_in_words(size: float) -> str:
    """As --memory takes it."""
    return readable_size(size).replace(" ", "")


def memory_advice(model_bytes: float) -> str:
    return f"It needs --memory {memory_in_words(memory_for(model_bytes))} or more."


def bytes_for_width(width: float, budget: Budget, room: int, dense_classes: int) -> float:
    """Of a model of so many numbers, where the `budget` has `room` for fewer."""
    return width * max(budget.half / max(room, 1), 4 * dense_classes)


def too_wide(width: int, budget: Budget, room: int, dense_classes: int) -> DataError:
    advice = memory_advice(bytes_for_width(width, budget, room, dense_classes))
    return DataError(f"Rows of {width:,} columns make a model too large for the budget. {advice}")


def warn_if_capped(what: str, spec: EncoderSpec, room: int, eligible: int, known: int) -> None:
    """An update keeps the `known` terms, whether there is room for them or not."""
    if room >= min(eligible, spec.text.max_features or eligible):
        return
    start = f"--memory {readable_size(spec.memory)} caps {what}: it keeps"
    if known >= room and known:
        log.warning("%s the %s terms that it has, and adds none.", start, f"{known:,}")
    else:
        log.warning("%s the commonest %s of %s terms.", start, f"{room:,}", f"{eligible:,}")
