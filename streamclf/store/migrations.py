"""Describes a model of an earlier format as the current one would, so that it answers as before."""

import copy
from collections.abc import Callable
from typing import Any

from streamclf.arrays import Strings
from streamclf.features.stop_words import english
from streamclf.features.tokens import tokenise
from streamclf.options import TextOptions
from streamclf.store.container import FORMAT_VERSION, ArrayFile

Meta = dict[str, Any]


def _single_stop_words(options: TextOptions) -> list[str]:
    """Format 1 removed each token of a phrase anywhere, and only named the English list."""
    if options.stop_words == "english":
        return english(options.keep_case)
    tokens = tokenise(Strings.of(options.stop_words or ()), options)
    return [word.strip() for word in tokens.spelling.to_arrow().to_pylist()]


def _from_format_1(meta: Meta, file: ArrayFile) -> None:
    encoder, classifier, rows = meta["encoder"], meta["classifier"] or {}, meta["training"]["rows"]
    if encoder["kind"] == "text" and encoder["options"]["stop_words"]:
        options = TextOptions.stored(encoder["options"])
        encoder["options"]["stop_words"] = _single_stop_words(options)
    if encoder["kind"] == "numbers" and encoder["sparse"]:
        mean = file.read("encoder/", ["mean"])["mean"]
        indexes = {"rows": rows, "with_zero": int(mean[0] != 0), "highest": len(mean) - 1}
        meta["columns"]["indexes"] = indexes
    if classifier.get("kind") == "softmax":
        classifier["loss"] = "sigmoids" if classifier.pop("independent") else "softmax"
        classifier["calibration"]["bend"] = classifier["calibration"].pop("damping")
    if classifier.get("kind") == "knn":
        classifier |= {"rows": rows, "unit_rows": encoder["kind"] == "text"}


_TO_NEXT_FORMAT: dict[int, Callable[[Meta, ArrayFile], None]] = {1: _from_format_1}


def current_meta(file: ArrayFile) -> Meta:
    meta = file.meta if file.version == FORMAT_VERSION else copy.deepcopy(file.meta)
    for version in range(file.version, FORMAT_VERSION):
        _TO_NEXT_FORMAT[version](meta, file)
    return meta
