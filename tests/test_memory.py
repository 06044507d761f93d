"""The peak memory of real processes."""

import subprocess
import sys

import numpy as np
import pytest

BUDGET = 450 * 10**6


def peak_of(*arguments):
    """In bytes. A small helper starts the job, since a child inherits its parent's peak."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run([sys.executable, '-m', 'streamclf', *sys.argv[1:]], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, *map(str, arguments), "--quiet"]
    return 1024 * int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count peak memory differently")
def test_jobs_stay_within_a_budget_that_they_would_otherwise_pass(tmp_path):
    random = np.random.default_rng(0)
    words = np.array([f"w{number:x}" for number in range(1 << 20)], object)
    with open("a.jsonl", "w") as file:
        for row, own in enumerate(
            words[(2 ** random.uniform(0, 20, (200_000, 60))).astype(int) - 1]
        ):
            file.write(f'{{"text": "{" ".join(own)}", "label": {row % 16}}}\n')
    train = "train", "a.jsonl", "--min-df", 1, "--epochs", 1, "--workers", 4
    assert peak_of(*train, "-o", "large.model") > 1.5 * BUDGET  # which also compiles the kernels
    assert peak_of(*train, "-o", "a.model", "--memory", BUDGET) < BUDGET
    assert peak_of("predict", "a.model", "a.jsonl", "-o", "p.parquet", "--memory", BUDGET) < BUDGET
