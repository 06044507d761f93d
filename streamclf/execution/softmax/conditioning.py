"""Looks at the first of the mixed rows, to see whether SGD needs them in another basis."""

from collections.abc import Iterator

import numpy as np

from streamclf.execution.reduce.tree import concatenate
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.mixing import Chunks, read_examples
from streamclf.features.packing import Packing
from streamclf.models.linear.basis import Basis
from streamclf.models.linear.conditioning import choose_basis
from streamclf.models.linear.examples import Examples

_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 << 21, 256, 16_384


def _first_examples(job: Job, chunks: Chunks, count: int) -> Iterator[Examples]:
    """A random sample, which is the same however the rows were cut into chunks."""
    for slab in chunks.slabs:
        examples = read_examples(job.workspace, slab)
        yield examples.take(np.argsort(examples.keys)[:count])
        if (count := count - len(examples.keys)) <= 0:
            return


def sample_of(job: Job, chunks: Chunks, packing: Packing) -> Examples:
    wanted = _SAMPLE_VALUES * chunks.rows // max(chunks.entries, 1)
    parts = _first_examples(job, chunks, min(max(wanted, _FEWEST_ROWS), _MOST_ROWS))
    sample = Examples.from_arrays(concatenate([part.to_arrays()[0] for part in parts]))
    return sample.unpacked(packing)


def find_basis(
    sample: Examples, chunks: Chunks, head: int, *, has_bias: bool, is_matrix: bool
) -> tuple[Basis | None, Chunks]:
    """And the chunks, with the length that their rows have in it."""
    basis = choose_basis(sample, chunks.rows, head, has_bias=has_bias, is_matrix=is_matrix)
    if basis is None:
        return None, chunks
    rows = basis.apply(sample.plain_rows)
    values = rows if isinstance(rows, np.ndarray) else rows.values
    squares = float(f"{np.square(values, dtype=float).sum() / len(sample.keys):.2g}")
    return basis, chunks._replace(mean_squares=squares)
