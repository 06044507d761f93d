"""The cache of compiled kernels, in new processes, with Numba as it is and as it may become."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import streamclf as sc

CALLEE = """
from streamclf.kernels.jit import step

@step
def factor():
    return {}
"""
CALLER = """
import numpy as np
from streamclf.kernels import simd
from streamclf.kernels.callee import factor
from streamclf.kernels.jit import kernel

LARGE = np.full(1 << 20, 7)

@kernel
def total(values):
    return factor() * simd.sum_of_items(simd.load(values, 0) + simd.load(values, 0))

@kernel
def look_up(index):
    return LARGE[index]
"""
SCRIPT = """
import logging, numba, numpy as np
from numba.core import caching, compiler, cpu, dispatcher, options, runtime
logging.basicConfig()
{change}
from streamclf.kernels.caller import look_up, total
print(int({kernel}({argument})), "loaded" if {kernel}.stats.cache_hits else "compiled")
"""

# Each changes a private part of Numba, and leaves Numba itself working.
MOVED_IMPORT = """
numba.njit(lambda: 0)()
del runtime.rtsys
"""
RENAMED_ATTRIBUTE = """
import inspect, textwrap
for name in ("__init__", "enable_caching", "compile", "stats"):
    method = getattr(dispatcher.Dispatcher, name)
    source = textwrap.dedent(inspect.getsource(getattr(method, "fget", method)))
    scope = {}
    source = source.replace("._cache.", "._disk.").replace("._cache ", "._disk ")
    exec(source, vars(dispatcher), scope)
    setattr(dispatcher.Dispatcher, name, scope[name])
"""
OTHER_PARAMETERS = "caching.NullCache.load_overload = lambda self, sig, context, flags=0: None"
FAILING_SAVE = "compiler.CompileResult._reduce = lambda self, protocol: None"
FAILING_LOAD = "compiler.CompileResult._rebuild = lambda: None"
NO_RUNTIME_OPTION = """
for kind in cpu.CPUTargetOptions.__mro__:
    if "_nrt" in vars(kind):
        del kind._nrt
"""


@pytest.fixture
def kernels(tmp_path):
    """A copy of the package, with two more kernels."""
    package = tmp_path / "streamclf"
    shutil.copytree(Path(sc.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernels/callee.py").write_text(CALLEE.format(1))
    (package / "kernels/caller.py").write_text(CALLER)
    return package / "kernels"


@pytest.fixture
def run(kernels, tmp_path):
    def run(change="", kernel="total", argument="np.ones(16, np.float32)", **variables):
        environment = os.environ | {
            "STREAMCLF_CACHE_DIR": str(tmp_path / "ours"),
            "NUMBA_CACHE_DIR": str(tmp_path / "numbas"),
            **variables,
        }
        script = SCRIPT.format(change=change, kernel=kernel, argument=argument)
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, env=environment, text=True).strip()

    return run


@pytest.mark.parametrize(
    ("change", "folder"), [("", "ours"), (OTHER_PARAMETERS, "numbas")], ids=["ours", "numbas"]
)
def test_a_kernel_is_kept_until_its_callee_is_edited(run, kernels, tmp_path, change, folder):
    assert [run(change), run(change)] == ["32 compiled", "32 loaded"]
    assert any((tmp_path / folder).rglob("*total*"))
    (kernels / "callee.py").write_text(CALLEE.format(2))
    assert run(change) == "64 compiled"


@pytest.mark.parametrize("change", [MOVED_IMPORT, RENAMED_ATTRIBUTE], ids=["import", "attribute"])
def test_numbas_cache_serves_where_ours_cannot(run, tmp_path, change):
    assert [run(change), run(change)] == ["32 compiled", "32 loaded"]
    assert not (tmp_path / "ours").exists()


def test_the_fallback_needs_no_writable_folder(run, kernels, tmp_path, capfd):
    blocked = kernels / "__pycache__"
    blocked.touch()  # a file in the way stops even root
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert run(OTHER_PARAMETERS, **folders) == "32 compiled"
    assert capfd.readouterr().err.count("set NUMBA_CACHE_DIR") == 1


def test_what_cannot_be_saved_or_loaded_is_compiled(run, tmp_path, capfd):
    assert run(FAILING_SAVE) == "32 compiled"
    assert "cannot keep compiled kernels" in capfd.readouterr().err
    assert run() == "32 compiled"
    assert run(FAILING_LOAD) == "32 compiled"


def test_an_untested_numba_without_the_runtime_option(run):
    change = NO_RUNTIME_OPTION + "numba.version_info = numba.version_info._replace(short=(9, 0))"
    assert [run(change), run(change)] == ["32 compiled", "32 loaded"]


def test_this_numba_still_takes_the_options_that_save_time():
    from streamclf.kernels.jit import if_supported

    options = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
    assert if_supported(**options) == options


def test_the_address_of_a_large_global_is_not_kept(run):
    assert [run(kernel="look_up", argument=5) for _ in range(2)] == ["7 compiled"] * 2


def test_only_our_own_long_unused_files_are_pruned(run, tmp_path):
    run()
    folder = tmp_path / "ours"
    [used] = folder.iterdir()
    unused, recent = (folder / f"streamclf.kernels.other-{digit * 24}" for digit in "01")
    draft, foreign = folder / "streamclf.kernel-x_1.draft", folder / "streamclf.notes"
    for path, days in {used: 40, unused: 40, recent: 20, draft: 40, foreign: 40}.items():
        path.touch()
        os.utime(path, (time.time() - days * 86400,) * 2)
    assert run() == "32 loaded"
    run(argument="np.ones((1, 16), np.float32)")
    left = [path for path in (used, unused, recent, draft, foreign) if path.exists()]
    assert left == [used, recent, foreign]
