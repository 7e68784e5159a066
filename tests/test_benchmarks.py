"""The benchmarks that need no GPU still run, and sum up rightly."""

import json
import subprocess
import sys

from tests import cpp


def benchmark(*arguments, **options):
    command = sys.executable, "-m", *arguments
    return subprocess.run(command, cwd=cpp.ROOT, capture_output=True, text=True, **options)


def gains(problems, *flags):
    return benchmark("benchmarks.gains", *flags, input=json.dumps({"problems": problems}))


def verified(name, tokens, speedup, draws=1):
    times = {"default": speedup, "winner": 1}
    return {"name": name, "tokens": tokens, "draws": draws, "status": "ok", "microseconds": times}


def test_the_schedulers_stand_ins_fit_the_tuner():
    done = benchmark("benchmarks.scheduler_cost", "--problems", "4")
    assert done.returncode == 0 and "for 0.7 s of sweeps" in done.stdout, done.stderr


def test_gains_weigh_draws_and_count_a_bands_last_token_in():
    problems = [verified("a", 16, 8), verified("a", 17, 1, draws=2), verified("b", None, 2)]
    assert [" ".join(line.split()) for line in gains(problems).stdout.splitlines()[1:]] == [
        "all 4 2.000x 1.000x",
        "1 to 16 tokens 1 8.000x 8.000x",
        "17 to 64 tokens 2 1.000x 1.000x",
        "a 3 2.000x 1.000x",
        "b 1 2.000x 2.000x",
    ]


def test_gains_hide_no_failure():
    problems = [verified("a", 1, 2), verified("b", 1, 2) | {"status": "wrong"}]
    assert "b is wrong" in gains(problems).stderr
    assert "no layer's name" in gains(problems, "--only", "c").stderr
    assert gains(problems, "--only", "a").returncode == 0
