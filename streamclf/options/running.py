"""The options that say where and how a job runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from streamclf.errors import OptionError
from streamclf.options import values as v
from streamclf.options.files import storage_option
from streamclf.options.group import Group, option
from streamclf.options.values import Path, Size


@dataclass(frozen=True)
class RunOptions(Group):
    """Running"""

    workers: int | None = option(
        None, v.whole(1), "N", "Threads; on a cluster, workers to wait for."
    )
    memory: int | None = option(None, v.size, "SIZE", "Budget of one process. Default: 4GB.")
    work_dir: str | None = option(None, v.name, "DIR", "Place for scratch data.")
    resume: bool = option(False, v.switch, "", "Continue an interrupted job.")
    scheduler: str | None = option(None, v.name, "ADDRESS|FILE", "Run on this Dask cluster.")
    cluster_timeout: float = option(
        600.0, v.real(0, above=True), "SECONDS", "Longest wait for workers."
    )
    tls_ca_file: str | None = option(None, v.name, "FILE", "The cluster's certificate authority.")
    tls_cert: str | None = option(None, v.name, "FILE", "This client's certificate.")
    tls_key: str | None = option(None, v.name, "FILE", "This client's private key.")
    storage_options: Mapping[str, Any] | None = storage_option()

    def check(self) -> None:
        if not self.scheduler:
            self.refuse("needs --scheduler", "tls_ca_file", "tls_cert", "tls_key")
        if bool(self.tls_ca_file) != bool(self.tls_cert) or (self.tls_key and not self.tls_cert):
            raise OptionError("TLS needs both --tls-ca-file and --tls-cert.")


class RunKeywords(TypedDict, total=False):
    workers: int | None
    memory: Size | None
    work_dir: Path | None
    resume: bool
    scheduler: Path | None
    cluster_timeout: float
    tls_ca_file: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    storage_options: Mapping[str, Any] | None
