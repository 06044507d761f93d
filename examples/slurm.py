"""Trains on Slurm workers, over TLS on one named network interface.

Besides the `cluster` extra, it needs dask-jobqueue, and cryptography to make the certificates:

    pip install ".[cluster]" dask-jobqueue cryptography

Run it from a login node or a small job, with all paths on a file system that the nodes share:

    python examples/slurm.py '/shared/corpus/*.jsonl.zst' /shared/corpus.model ib0

If the time limit ends it, the same command continues where it stopped.
"""

import logging
import sys
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client

import streamclf as sc

JOBS = 8


def slurm_cluster(interface, shared_folder):
    return SLURMCluster(
        cores=4,
        processes=1,
        memory="16GB",
        walltime="02:00:00",
        interface=interface,
        security=True,  # certificates made for this run, passed through the shared folder
        shared_temp_directory=str(shared_folder),
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
    )


if __name__ == "__main__":
    data, output, interface = sys.argv[1:]
    logging.basicConfig(level=logging.INFO)
    with slurm_cluster(interface, Path(output).parent) as cluster, Client(cluster):
        cluster.scale(jobs=JOBS)
        model = sc.SoftmaxClassifier(workers=JOBS, cluster_timeout=3600, memory="12GB", resume=True)
        model.fit(sc.read(data), output=output)
