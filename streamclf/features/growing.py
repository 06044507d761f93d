"""An array that can be made longer at a cost that follows what is added."""

from streamclf.arrays import Array, aligned

# Each move touches fresh memory, which is slow, so arrays of moderate size more than double.
_SPARE_TIMES, _SPARE_BYTES = 7, 1 << 28


class Growing:
    """It takes `values` over. A view that it gave out stays valid, but may stop following it."""

    def __init__(self, values: Array) -> None:
        self._room = self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def lengthen(self, size: int) -> None:
        """With zeros. Spare room is not touched, and so takes no memory."""
        if size > len(self._room):
            spare = max(size, min(_SPARE_TIMES * size, _SPARE_BYTES // self._room.itemsize))
            self._room = aligned(size + spare, self._room.dtype)
            self._room[: len(self)] = self.values
        self.values = self._room[:size]

    def extend(self, more: Array) -> None:
        self.lengthen((start := len(self)) + len(more))
        self.values[start:] = more
