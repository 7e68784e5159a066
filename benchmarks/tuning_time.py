"""Times `gemm-tuner tune` with no stored results and empty caches, then verifies what it found.

From the top folder, on a GPU, with `psutil` installed. The last case needs the `hf` extra:

    python -m benchmarks.tuning_time suite range mixture
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import gains

GEMM_TUNER = sys.executable, "-m", "tuner"
LLAMA = Path("configs/llama3_8b.yaml")
FOUR_LAYERS = [f"--only={name}" for name in ("qkv", "attn_out", "mlp_up", "mlp_down")]
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


def resident_bytes(process):
    """Of it and all that it started. A shared library counts once for each."""
    with suppress(psutil.Error):
        return sum(x.memory_info().rss for x in (process, *process.children(recursive=True)))
    return 0


def cold(what, *arguments):
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(("XDG_CACHE_HOME", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR"), empty)
        start, peak = time.monotonic(), 0
        process = psutil.Popen([*GEMM_TUNER, *arguments], env=os.environ | caches, stdout=2)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(0.25)
        if process.returncode:
            sys.exit(f"{what} failed")
        print(f"{what:32} {time.monotonic() - start:4.0f} s {peak / 2**30:4.1f} GiB", flush=True)


def verify(config, out, *flags):
    """Fails if any winner is wrong or slower. Keeps the report."""
    report = out / f"{config.stem}_verified.json"
    with report.open("w") as file:
        command = *GEMM_TUNER, "verify", config, "--out", out, "--json", *flags
        subprocess.run(command, stdout=file, check=True)
    verified = json.loads(report.read_text())
    print("  the winners over:", verified["speedup"])
    gains.show(verified["problems"])


def suite(out):
    config = Path("benchmarks/configs/reference_suite.yaml")
    cold("the reference suite", "tune", config, "--out", out)
    verify(config, out)


def token_range(out):
    cold("four layers over 1..2048", "tune", LLAMA, "--out", out, *FOUR_LAYERS)
    verify(LLAMA, out, *FOUR_LAYERS, "--samples", "50")
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(out / "results", Path(copy, "results"))
        narrow = Path(copy, "narrow.yaml")
        narrow.write_text(LLAMA.read_text().replace("1..2048", "1..1024"))
        subprocess.run([*GEMM_TUNER, "prune", narrow, "--out", copy], check=True)
        cold("widening them from 1..1024", "tune", LLAMA, "--out", copy, *FOUR_LAYERS)


def mixture(out):
    """Qwen3-30B-A3B in FP8, as the tutorial imports it for vLLM."""
    from benchmarks.mixtures import qwen3_30b_a3b  # the other cases need no transformers

    source, config = out / "config.json", out / "mixture.yaml"
    whole = qwen3_30b_a3b(num_hidden_layers=48, vocab_size=151936, quantization_config=FP8)
    whole.save_pretrained(out)
    cold("importing a mixture", "import", source, "--fuse", "--tokens", "1..8192", "-o", config)
    cold("tuning it over 1..8192", "tune", config, "--out", out, "--cublas", "torch")
    verify(config, out, "--samples", "5", "--cublas", "torch")


CASES = {"suite": suite, "range": token_range, "mixture": mixture}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--keep", type=Path, help="a new folder for the results and reports")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in asked.cases:
            (folder := Path(asked.keep or scratch, name)).mkdir(parents=True)
            CASES[name](folder)
