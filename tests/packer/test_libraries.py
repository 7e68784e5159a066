"""Checkpoints that each format's own library wrote, packed for several GPUs."""

import subprocess
from dataclasses import replace

import pytest

from tests import cpp

cpp.need_extra("transformers")

import safetensors  # noqa: E402

import tuner  # noqa: E402
from tests.packer import ranks  # noqa: E402
from tests.packing.written import CASES, available  # noqa: E402
from tests.standins.emulator import FLAGS, emulated_kernels  # noqa: E402
from tuner.config import load_config  # noqa: E402

TWO = "--fuse-gates", "--tensor-parallel", 2
# A library may round each weight to 16 bits as it reads it.
ROUNDING = 2**-7


@pytest.fixture
def pack(command, tmp_path):
    def run(name, *flags):
        checkpoint, outputs = ranks.written(name)
        done = command("pack", checkpoint, "-o", "packed", "--tokens", ranks.TOKENS, *flags)
        assert done.code == 0, done.err
        assert "extra" not in done.err and "covers 100%" in done.err
        return tmp_path / "packed", outputs

    return run


@pytest.mark.parametrize("name", available())
def test_two_gpus_add_up_to_the_librarys_own(pack, name):
    folder, outputs = pack(name, *TWO)
    formats = {x.problem.quantization for x in load_config(folder / "model.yaml").calls}
    assert formats == {"none", CASES[name].quantization}
    errors = ranks.errors(folder, outputs, ranks.in_python)
    assert len(errors) >= 7 and max(errors.values()) < ROUNDING, errors


@pytest.mark.parametrize(
    ("name", "tensor", "expert"),
    [("bf16", 1, 4), ("gpt-oss-bf16", 2, 2), ("gpt-oss-bf16", 2, 4), ("fp8", 1, 1)],
)
def test_experts_that_are_dealt_whole(pack, name, tensor, expert):
    folder, outputs = pack(
        name, "--fuse-gates", "--tensor-parallel", tensor, "--expert-parallel", expert
    )
    errors = ranks.errors(folder, outputs, ranks.in_python, tensor)
    assert "1.mlp_experts" in errors and max(errors.values()) < ROUNDING, errors


@pytest.mark.parametrize("name", ["fp8", "gpt-oss-mxfp4", "ct-w4a16-zp"])
def test_a_type_that_is_asked_for_widens_the_weights(pack, name):
    folder, outputs = pack(name, *TWO, "--dtype", "bf16")
    assert not any(x.problem.is_quantised for x in load_config(folder / "model.yaml").calls)
    assert max(ranks.errors(folder, outputs, ranks.in_python).values()) < ROUNDING


def test_import_writes_the_same_config(pack, command):
    folder, _ = pack("fp8", *TWO)
    done = command("import", ranks.FOLDER / "fp8", "--tokens", ranks.TOKENS, *TWO)
    assert done.out == (folder / "model.yaml").read_text()


def test_the_cpp_example_runs_them_and_refuses_other_files(pack, command, standin_cuda, tmp_path):
    folder, outputs = pack("awq", *TWO, "--expert-parallel", 2)
    assert command("render", folder / "model.yaml", "--out", ".", "--allow-untuned").code == 0
    cuda, program = replace(cpp.toolkit(13), libraries=[standin_cuda]), tmp_path / "program"
    sources = cpp.ROOT / "examples/decoder_layer.cpp", emulated_kernels(tmp_path)
    flags = *FLAGS, *cuda.compile_flags, "-I", tmp_path, "-rdynamic"
    cpp.gxx(*flags, *sources, "-o", program, *cuda.link_flags)
    errors = ranks.errors(folder, outputs, ranks.in_cpp(program))
    assert "1.mlp_experts" in errors and max(errors.values()) < ROUNDING, errors

    file = folder / "rank-1-of-2.safetensors"
    assert "mlp_experts.1: rms" in cpp.run(program, file, "1")
    whole = file.read_bytes()
    file.write_bytes(whole.replace(b"model.embed_tokens.weight", b"of_another_table.0.weight"))
    assert "of_another_table: neither checked nor run" in cpp.run(program, file, "1")
    assert command("pack", ranks.FOLDER / "awq", "-o", "one", "--fuse-gates").code == 0
    for content, words in (
        (whole[:-1], "is cut short"),
        (bytes(len(whole)), "is no whole safetensors file"),
        (whole.replace(b'"version":"1"', b'"version":"2"'), "has version 2"),
        (whole.replace(b"1.down_scales", b"1.down_shales"), "lacks mlp_experts.1.down_scales"),
        ((ranks.FOLDER / "awq/model.safetensors").read_bytes(), "is not from `gemm-tuner pack`"),
        (
            (tmp_path / "one/rank-0-of-1.safetensors").read_bytes(),
            "but the table needs U8 [512, 128]",
        ),
    ):
        file.write_bytes(content)
        done = subprocess.run([program, file, "1"], capture_output=True, text=True)
        assert done.returncode == 1 and words in done.stderr


def test_the_manual_loads_experts_in_python(pack):
    section = (cpp.ROOT / "docs/experts.md").read_text().partition("## From a checkpoint")[2]
    code = section.split("```")[1].removeprefix("python").replace('"cuda"', '"cpu"')
    pack("fp8")
    exec(code.replace(".0.", ".1."), given := {"tuner": tuner, "safetensors": safetensors})
    assert given["gate_up"].scales.shape == (4, 4, 2) and given["down"].weight.shape == (
        4,
        256,
        256,
    )
