import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamclf.execution.reduce import shuffle
from streamclf.execution.runtime.job import Job
from streamclf.options import RunOptions
from streamclf.readers.memory import MemoryCorpus
from streamclf.store.workspace import Files


def as_run(keys):
    return shuffle.Run(np.sort(keys), {"keys": np.sort(keys)}, {})


def sort_keys(runs, depth):
    """The slabs' keys, and the number of runs that each read drew on."""
    keys, reads = np.random.default_rng(0).integers(0, 2**64, (runs, 20), np.uint64), []

    def read(workspace, slab):
        reads.append(len(slab.runs.items))
        return as_run(shuffle.read_slab(workspace, slab)[0]["keys"])

    with Job(RunOptions(workers=1), [MemoryCorpus(["a"])]) as job:
        files = Files("runs", [str(number) for number in range(runs)])
        for name, own in zip(files.names, keys, strict=True):
            shuffle.write_run(job.workspace, name, as_run(own))
        slabs = [
            read(job.workspace, slab).keys for slab in shuffle.sort_out(job, files, depth, read)
        ]
    return keys, slabs, reads


@pytest.mark.parametrize(("runs", "depth"), [(1, 0), (3, 11), (64, 6), (513, 0), (530, 3)])
def test_every_key_reaches_its_slab_through_bounded_fan_in(runs, depth):
    keys, slabs, reads = sort_keys(runs, depth)
    assert np.concatenate(slabs).tolist() == sorted(keys.ravel().tolist())
    assert len(slabs) == 2**depth
    assert all(key >> (64 - depth) == n for n, slab in enumerate(slabs) for key in slab.tolist())
    assert max(reads) <= shuffle.FAN_IN


@pytest.mark.parametrize(("runs", "depth"), [(1024, 8)])
def test_reads_stay_in_step_with_the_input(runs, depth):
    assert sum(sort_keys(runs, depth)[2]) < 40 * runs


@given(st.integers(1, 10**6), st.integers(0, 20))
def test_no_level_has_tasks_larger_than_a_run_or_a_slab(runs, bits_left):
    """So that any corpus is sorted within the memory budget, and in few levels."""
    run_size, slab_size, levels = 1 / runs, 2.0**-bits_left, 0
    while runs > shuffle.FAN_IN or bits_left > shuffle.FENCE_BITS:
        groups, bits = shuffle._plan_level(runs, bits_left)
        assert runs / groups <= shuffle.FAN_IN
        merged_size = run_size * runs / groups / 2**bits
        assert merged_size <= max(run_size, slab_size) * (1 + 1e-9)
        runs, bits_left, run_size, levels = groups, bits_left - bits, merged_size, levels + 1
    assert levels <= 3
