"""Real faults on the card. tests/workers has the same on stand-ins, and more of them."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from tests.cpp import ROOT, need_extra
from tests.standins.results import make_result
from tests.standins.workers import is_alive
from tuner.backends import open_backend
from tuner.core.dtypes import DType
from tuner.core.plans.launch import Kernel, Launch, arguments_of, kernel_name
from tuner.core.plans.plan import DEFAULT, Classic, Steps
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.results.store import Store
from tuner.tuning.job import Job
from tuner.tuning.measure.bench import WARM_UP_US, open_bench
from tuner.tuning.search.rounds import MAX_NOISE, beats, noise
from tuner.workers.process import ProcessWorker

pytestmark = pytest.mark.gpu

PROBLEM = Problem.of(512, 128, 512, "T")
FEW = "- {name: a, in_features: 1024, out_features: 1024, tokens: [96, 128, 192, 256, 384, 512]}"
QUICK = "--effort", "quick"


@pytest.fixture
def tune(tmp_path, backend):
    def begin(config, *flags):
        (tmp_path / "model.yaml").write_text(config)
        places = tmp_path / "model.yaml", "--out", tmp_path, "--cublas", backend.blas.path
        command = [sys.executable, "-m", "tuner", "tune", *places, *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)

    return begin


@pytest.fixture
def stored(tmp_path, backend):
    return lambda: [*Store(tmp_path).load(backend.target).values()]


def finish(process, code=0):
    said = process.communicate(timeout=300)[0]
    assert process.returncode == code and "Traceback" not in said, said
    return said


def worker_in_mid_sweep(process, stored):
    while not stored():
        assert process.poll() is None
        time.sleep(0.05)
    for path in Path("/proc").glob("[0-9]*/stat"):
        if is_alive(path.parent.name) and path.read_text().rpartition(")")[2].split()[1] == str(
            process.pid
        ):
            return int(path.parent.name)


def won_by(body):
    """A stored result, whose winner a retuning must check."""
    source = f"GEMM_TUNED_KERNEL void\nbad(int* c) {{ {body} }}"
    name = kernel_name("bad", "", source)
    facts = {"summary": "bad", "architecture": 80, "tokens": 128}
    kernel = Kernel(name=name, instance=source.replace("bad", name), **facts)
    launch = Launch(kernel=kernel, blocks=1, threads=32, arguments=arguments_of("c"))
    result = make_result(PROBLEM, Steps.of("bad", launch), summary="bad")
    return replace(result, library=result.default)


def test_an_illegal_access(tune, tmp_path, backend, stored):
    Store(tmp_path).save(backend.target, won_by("c[1LL << 42] = 1;"))
    said = finish(tune("[{m: 512, n: [128, 96], k: 512, transa: T}]", "--retune", *QUICK))
    assert "rejected after a crash: bad" in said and "illegal memory access" in said
    rejects = {result.problem.n: [x.summary for x in result.rejects] for result in stored()}
    assert rejects == {96: [], 128: ["bad"]}


def test_a_kernel_that_hangs(backend, monkeypatch):
    monkeypatch.setattr("tuner.workers.journal.PATIENCE_S", 5)
    worker = ProcessWorker("device 0", partial(open_backend, 0, backend.blas.path))
    hung = won_by("for (long long end = clock64() + 40000000000LL; clock64() < end;) {}")
    try:
        worker.start()
        result = worker.run(Job(hung.key, "", Effort.QUICK, stored=hung)).result
    finally:
        worker.close()
    assert [(x.plan, x.reason) for x in result.rejects] == [(hung.winner.plan, "it hung")]


def test_a_worker_killed_in_mid_sweep(tune, stored):
    process = tune(FEW, *QUICK)
    os.kill(worker_in_mid_sweep(process, stored), signal.SIGKILL)
    assert "measured 6 problems" in finish(process) and not any(x.rejects for x in stored())


def test_ctrl_c(tune, stored):
    process = tune(FEW)
    worker = worker_in_mid_sweep(process, stored)
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert not is_alive(worker) and 0 < len(stored()) < 6


def test_with_6_gib_free(tune, backend, stored):
    layers = [
        {
            "name": name,
            "in_features": 8192,
            "out_features": 128256,
            "tokens": tokens,
            "dtype": "bf16",
        }
        for name, tokens in (("fits", 8192), ("too_large", 32768))
    ]
    taken = backend.device.allocate(max(0, backend.device.free_bytes() - (6 << 30)))
    try:
        said = finish(tune(json.dumps(layers), "--budget", "2", *QUICK), code=1)
    finally:
        backend.device.free(taken)
    assert "too_large" in said and "GiB of GPU memory" in said
    assert "another process is using the GPU" in said
    assert [result.problem.n for result in stored()] == [8192]


def test_a_budget_holds_on_slow_candidates(tune, stored):
    finish(tune("- {m: 32768, n: 65536, k: 384}", "--budget", "5"))
    assert stored()[0].cut_short and stored()[0].plans_tried < 300


def test_retuning_twice_keeps_the_winners(tune, stored):
    config = "- {name: a, in_features: 4096, out_features: 4096, tokens: [128, 200]}"
    winners = []
    for flags in ((), ("--retune", *QUICK), ("--retune", *QUICK)):
        finish(tune(config, *flags))
        winners.append([result.winner.plan for result in stored()])
    assert winners[0] == winners[1] == winners[2]


@pytest.mark.parametrize("tokens", [16, 200, 2048])
def test_the_default_does_not_beat_itself(backend, tokens):
    twin = Classic(algo=backend.blas.default_id)
    problem = Problem.of(4096, tokens, 4096, "T", dtype=DType.BF16)
    with open_bench(backend, problem, Conditions()) as bench:
        rounds = bench.rounds([DEFAULT, twin], 21, warm_up_us=WARM_UP_US)
    assert not beats(rounds, twin, DEFAULT) and not beats(rounds, DEFAULT, twin)
    assert noise(rounds[DEFAULT]) < MAX_NOISE


def test_on_ray(tune, stored):
    need_extra("ray")
    said = finish(tune(FEW, "--ray", "local", *QUICK))
    assert "on Ray worker 0" in said and len(stored()) == 6
