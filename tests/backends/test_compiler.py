import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.standins.library import H100, request_for
from tuner.core.errors import PlanError
from tuner.core.problem import Problem
from tuner.kernels.linear import small_batch

PROBLEM = Problem.of(64, 1, 256, "T")


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """Compiles a kernel through the cache, and returns how often NVRTC has been asked."""
    compiler = pytest.importorskip("tuner.backends.cuda.compiler")
    kernel, sources = (
        small_batch.plan(request_for(PROBLEM), small_batch.ranked_shapes(PROBLEM, H100, 90)[0])
        .steps[0]
        .kernel,
        [],
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiler.nvrtc, "nvrtcVersion", lambda: (0, 13, 0))

    def nvrtc(source, _):
        sources.append(source)
        return b"image"

    def compile_for(architecture):
        assert compiler.cubin(kernel, architecture, nvrtc) == b"image"
        return len(sources)

    return compile_for


def test_a_kernel_is_compiled_once_for_each_architecture(compiled):
    assert [compiled(90), compiled(90), compiled(80), compiled(90)] == [1, 1, 2, 2]


def test_a_damaged_file_is_compiled_again(compiled, tmp_path):
    compiled(90)
    (file,) = (tmp_path / "gemm-tuner").iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert [compiled(90), compiled(90)] == [2, 2]


def test_a_cache_that_cannot_be_written_is_done_without(compiled, tmp_path):
    (tmp_path / "gemm-tuner").touch()
    assert [compiled(90), compiled(90)] == [1, 2]


def test_the_cache_keeps_what_was_used_last_and_spares_other_files(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.backends.cuda.cubins.TRIM_EVERY", 1)
    monkeypatch.setattr("tuner.backends.cuda.cubins.MAX_BYTES", 2 * len(b"image" + bytes(32)))
    compiled(80), compiled(89)
    (notes := tmp_path / "gemm-tuner/notes.txt").write_bytes(bytes(1000))
    for file in notes.parent.iterdir():
        os.utime(file, (0, 0))
    assert [compiled(80), compiled(90), compiled(80), compiled(89)] == [2, 3, 3, 4]
    assert len([*notes.parent.iterdir()]) == 3 and notes.exists()


def test_what_is_wanted_now_goes_before_the_look_ahead_and_nothing_compiles_twice(monkeypatch):
    module = pytest.importorskip("tuner.backends.cuda.compiler")
    order, begun, go = [], threading.Event(), threading.Event()

    def cubin(kernel, *_):
        begun.set()
        go.wait()
        order.append(kernel)

    monkeypatch.setattr(module, "cubin", cubin)
    monkeypatch.setattr(module, "_MAX_THREADS", 1)
    compiler = module.Nvrtc(90)
    compiler.look_ahead("abcde")
    begun.wait()
    compiler.look_ahead("abcd")
    compiler.start("axd")
    go.set()
    compiler._pool.shutdown()
    assert "".join(order) == "axdbc"


@pytest.fixture
def calls():
    if not pytest.importorskip("tuner.backends.cuda.compiler").nvrtc_major():
        pytest.skip("needs NVRTC")
    return pytest.importorskip("tuner.backends.cuda.nvrtc_call")


EMPTY = 'extern "C" __global__ void nothing() {}', ["-arch=sm_80"]


def test_a_helper_gives_the_same_code_and_errors_and_is_replaced_if_it_dies(calls):
    def on_one_thread():
        assert calls.compile_apart(*EMPTY) == calls.compile_here(*EMPTY)
        with pytest.raises(PlanError, match=r"does not compile.*#error directive: no"):
            calls.compile_apart("#warning first\n#error no", EMPTY[1])
        calls._thread.process.kill(), calls._thread.process.wait()
        assert calls.compile_apart(*EMPTY) == calls.compile_here(*EMPTY)
        calls._thread.connection.close()
        assert calls._thread.process.wait(30) == 0

    with ThreadPoolExecutor(1) as thread:
        thread.submit(on_one_thread).result()


def test_a_kernel_that_ends_every_helper_is_given_up(calls, monkeypatch):
    monkeypatch.setattr(calls, "mapped_libraries", lambda _: ["no such library"])
    with ThreadPoolExecutor(1) as thread, pytest.raises(PlanError, match="process failed"):
        thread.submit(calls.compile_apart, *EMPTY).result()


def test_a_helper_ends_in_silence_when_its_worker_is_killed(calls):
    code = f"import os, {calls.__name__} as x; x.compile_apart(*{EMPTY}); os.kill(os.getpid(), 9)"
    # The helper holds these pipes too, so this returns only once it has ended.
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (-9, b"")
