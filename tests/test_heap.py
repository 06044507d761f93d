import ctypes
from types import SimpleNamespace

from streamclf import heap

TRIM_THRESHOLD, TOP_PAD, MMAP_THRESHOLD = -1, -2, -3


def test_a_c_library_without_the_functions_is_harmless(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace())
    heap.share_one_heap()
    heap.keep_freed_memory()
    heap.return_freed_memory()


def test_every_setting_goes_back_to_what_the_process_started_with(monkeypatch):
    settings, trims = {}, []
    libc = SimpleNamespace(mallopt=settings.__setitem__, malloc_trim=trims.append)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: libc)
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setenv("MALLOC_TOP_PAD_", "")
    monkeypatch.delenv("MALLOC_MMAP_THRESHOLD_", raising=False)
    heap.keep_freed_memory()
    assert min(settings.values()) > 1 << 20
    heap.return_freed_memory()
    assert settings == {TRIM_THRESHOLD: 65536, TOP_PAD: 128 << 10, MMAP_THRESHOLD: 128 << 10}
    assert trims == [0]
