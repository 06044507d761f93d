"""What scikit-learn asks of an estimator beyond its methods. It is imported only when it asks."""

import copy
import inspect
from typing import Any, Self

lazy from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags
lazy from sklearn.utils.metadata_routing import MetadataRequest

_ROUTED = ("fit", "partial_fit", "score")


class ClassifierConventions:
    _weight_requests: tuple[tuple[str, bool | str | None], ...] = ()

    def __sklearn_tags__(self) -> Any:
        inputs = InputTags(sparse=True, allow_nan=True, string=True)
        return Tags(
            "classifier",
            TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=inputs,
        )

    def __sklearn_clone__(self: Any) -> Any:
        twin = type(self)(**copy.deepcopy(self.get_params()))
        vars(twin).update(
            {n: v for n, v in vars(self).items() if n in ("_given", "_weight_requests")}
        )
        return twin

    def get_metadata_routing(self) -> Any:
        """Under metadata routing, which methods want `sample_weight` passed on to them."""
        request, wishes = MetadataRequest(owner=type(self).__name__), dict(self._weight_requests)
        for name in _ROUTED:
            method = getattr(self, name, None)
            if method and "sample_weight" in inspect.signature(method).parameters:
                getattr(request, name).add_request(param="sample_weight", alias=wishes.get(name))
        return request

    def _request_weights(self, method: str, wish: bool | str | None) -> Self:
        self._weight_requests += ((method, wish),)
        return self

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        return self._request_weights("score", sample_weight)
