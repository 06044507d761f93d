"""A large value that many tasks need. Each worker loads it once, from a file."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

_MOST_LOADED = 3  # in one worker: a step uses up to two, and a lazy graph may use another
_loaded: OrderedDict[str, Any] = OrderedDict()
_loading = threading.Lock()


class Broadcast[Value]:
    """It is pickled without its value. The `key` starts with the folder of the value's file."""

    def __init__(
        self, value: Value | None, key: str = "", load: Callable[[], Value] | None = None
    ) -> None:
        self._value, self._key, self._load = value, key, load

    def __reduce__(self) -> tuple[Any, ...]:
        return Broadcast, (None, self._key, self._load)

    def get(self) -> Value:
        if self._value is not None:
            return self._value
        assert self._load
        with _loading:
            if self._key not in _loaded:
                while len(_loaded) >= _MOST_LOADED:
                    _loaded.popitem(last=False)
                _loaded[self._key] = self._load()
            _loaded.move_to_end(self._key)
            return _loaded[self._key]


def forget_broadcasts(folder: str) -> None:
    with _loading:
        for key in [key for key in _loaded if key.startswith(folder)]:
            del _loaded[key]
