"""Runs the tutorials as they are written. The hub's cache holds their models, with random weights.

With no GPU, what needs one is left out: a stand-in tunes, and programs are only compiled.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import cpp
from tests.engines.server import log_of_serving

transformers = cpp.need_extra("transformers")
cpp.need_extra("compressed_tensors")
checkpoints = cpp.need_extra("benchmarks.checkpoints")

GPT2, QWEN = "openai-community/gpt2", "RedHatAI/Qwen3-0.6B-FP8-dynamic"


def served(folder, name):
    """The folder from which the model's name is served."""
    repository, commit = folder / f"hub/models--{name.replace('/', '--')}", "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    return repository / "snapshots" / commit


def save_qwen(folder):
    sizes = {"hidden_size": 1024, "intermediate_size": 3072, "head_dim": 128, "vocab_size": 512}
    sizes |= {"num_attention_heads": 16, "num_key_value_heads": 8, "num_hidden_layers": 1}
    model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**sizes)).bfloat16()
    checkpoints.save_quantised(model, "FP8_DYNAMIC", served(folder, QWEN))


def commands_of(name, folder):
    """Saves each file as a reader comes to it."""
    text = (cpp.ROOT / f"docs/{name}.md").read_text()
    for language, block in re.findall(r"```(\w*)\n(.*?)```", text, re.S):
        if language == "sh":
            yield from block.splitlines()
        elif language:
            (folder / block.split()[1]).write_text(block)


@pytest.fixture
def environment(tmp_path):
    """In which `gemm-tuner` and `python` are this checkout's and this environment's."""
    (programs := tmp_path / "bin").mkdir()
    for name, flags in (("gemm-tuner", "-m tuner"), ("python", "")):
        (programs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {flags} "$@"\n')
        (programs / name).chmod(0o755)
    paths = programs, Path(sys.executable).parent, os.environ["PATH"]
    settings = {"PATH": os.pathsep.join(map(str, paths)), "MAKEFLAGS": ""}
    settings["PYTHONPATH"] = os.pathsep.join([str(cpp.ROOT), os.environ.get("PYTHONPATH", "")])
    return os.environ | settings | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}


@pytest.fixture
def shell(tmp_path, environment):
    def run(line, **more):
        done = subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment | more, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_pytorchs_with_no_gpu(shell, tmp_path, command, use_backend, import_file):
    sizes = {"n_embd": 16, "n_head": 2, "n_layer": 2, "vocab_size": 40}
    config = transformers.GPT2Config(architectures=["GPT2LMHeadModel"], **sizes)
    config.save_pretrained(served(tmp_path, GPT2))
    save_qwen(tmp_path), use_backend()
    for line in commands_of("tutorial-pytorch", tmp_path):
        if line.startswith("python"):
            shell(line.replace("python", "python -m py_compile"))
        elif "import" in line:
            shell(line)
        elif "qwen" in line:
            shell("gemm-tuner render qwen.yaml --allow-untuned")
        else:
            assert command(*shlex.split(line)[1:]).code == 0
    assert len(import_file(tmp_path / "generated/gpt2.py").tables[0].rows) == 5
    assert "lm_head" in (tmp_path / "report.html").read_text()
    layers = import_file(tmp_path / "generated/qwen.py").linear_layers
    assert layers["mlp_down_proj"].quantization == "fp8_channel"


def test_cpps_with_no_gpu(shell, tmp_path, cuda_home):
    save_qwen(tmp_path)
    toolkit = {"CUDACXX": str(cuda_home / "bin/nvcc"), "CUDAToolkit_ROOT": str(cuda_home)}
    for line in commands_of("tutorial-cpp", tmp_path):
        if line.startswith("build/"):
            assert (tmp_path / line).exists()
        elif "--target tune" not in line:
            shell(line, **toolkit)


@pytest.mark.gpu
def test_pytorchs_on_the_card(shell, tmp_path):
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).half()
    model.save_pretrained(served(tmp_path, GPT2))
    save_qwen(tmp_path)
    printed = "".join(map(shell, commands_of("tutorial-pytorch", tmp_path)))
    print(printed)
    assert re.search(r"of 49 linear layers switched\n(left.*\n)*[1-9]\d* of \d+ calls ran", printed)
    assert re.search(r"(?s)FP8: \d+ us a step\n[78] of 8 linear.*\n1[45] of 1\d calls ran", printed)


@pytest.mark.gpu
def test_cpps_on_the_card(shell, tmp_path):
    save_qwen(tmp_path)
    outputs = {line: shell(line) for line in commands_of("tutorial-cpp", tmp_path)}
    assert re.fullmatch(r"qkv: the .* runs\ny = 1024\n", outputs["build/app"])
    assert re.fullmatch(r"\w+: the generated .*\ny = 512\n", outputs["build/quantised"])


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("vllm"), reason="needs vLLM")
def test_vllms_on_the_card(shell, environment, tmp_path):
    """The server sends more tokens than were imported, so that the last step has work."""
    from tests.engines.checkpoints import Checkpoint

    Checkpoint(tmp_path / "MODEL", "llama", "w4a16")
    logs = []
    for line in commands_of("tutorial-vllm", tmp_path):
        if "vllm serve" in line:
            logs.append(log_of_serving(line, 16, tmp_path, environment))
        else:
            shell(line.replace("1..8192", "1..8"))
    first, _, last = (float(re.search(r"gemm-tuner runs ([\d.]+)%", x)[1]) for x in logs)
    assert 0 < first < last == 100
