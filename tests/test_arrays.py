import numpy as np
import pyarrow as pa
import pytest

from streamclf.arrays import to_numpy


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
def test_a_slice_of_arrow_numbers_is_viewed_read_only(dtype):
    numbers = (np.arange(20) % 3).astype(dtype)
    view = to_numpy(pa.array(numbers)[10:15])
    np.testing.assert_array_equal(view, numbers[10:15], strict=True)
    assert not view.flags.writeable


def test_nulls_are_not_read_as_numbers():
    with pytest.raises(ValueError, match="nulls"):
        to_numpy(pa.array([1, None]))
