"""From checkpoints that their own libraries wrote to the C++ example, on two ranks in turn."""

import shutil

import pytest

from tests import cpp

cpp.need_extra("transformers")

from tests.packer import ranks  # noqa: E402
from tests.packing.written import CASES  # noqa: E402

pytestmark = pytest.mark.gpu
OPTIONS = "--fuse-gates", "--tensor-parallel", 2, "--tokens", ranks.TOKENS


def packed(command, name, *options):
    checkpoint, outputs = ranks.written(name)
    done = command("pack", checkpoint, "-o", "packed", *OPTIONS, *options)
    assert done.code == 0, done.err
    return outputs


def assert_near(errors):
    print(f"the worst of {len(errors)} layers is off by {max(errors.values()):.2e}")
    assert len(errors) >= 4 and max(errors.values()) < 2**-7, errors


@pytest.mark.parametrize(("name", "dealt"), [*((x, 1) for x in CASES), ("gpt-oss-mxfp4", 2)])
def test_two_ranks_add_up_to_the_librarys_own(backend, command, tmp_path, name, dealt):
    outputs = packed(command, name, "--expert-parallel", dealt)
    assert command("render", "packed/model.yaml", "--out", ".", "--allow-untuned").code == 0
    cuda, program = cpp.toolkit(int(backend.target.version.split(".")[0])), tmp_path / "program"
    cpp.nvcc("-arch=native", "-c", tmp_path / "model_kernels.cu", "-o", tmp_path / "kernels.o")
    sources = cpp.ROOT / "examples/decoder_layer.cpp", tmp_path / "kernels.o"
    cpp.gxx(*cuda.compile_flags, "-I", tmp_path, *sources, "-o", program, *cuda.link_flags)
    run = ranks.in_cpp(program, LD_LIBRARY_PATH=backend.blas.path.parent)
    assert_near(ranks.errors(tmp_path / "packed", outputs, run))


def test_real_weights_tuned_and_built_as_the_readme_says(command, tmp_path):
    cpp.need(shutil.which("gemm-tuner"), "the gemm-tuner command")
    # The example makes up 16 tokens if it is given none.
    outputs = packed(command, "real-smollm2", "--tokens", f"{ranks.TOKENS},16")
    build = tmp_path / "build"
    cpp.run("cmake", "-S", cpp.ROOT / "examples", "-B", build, f"-DPACKED={tmp_path / 'packed'}")
    cpp.run("cmake", "--build", build, "--target", "tune")
    cpp.run("cmake", "--build", build, "--parallel")
    said = cpp.run(build / "decoder_layer", tmp_path / "packed/rank-0-of-2.safetensors", "0")
    print(said)
    assert said.count(": rms ") == 5 and "no row" not in said
    assert_near(ranks.errors(tmp_path / "packed", outputs, ranks.in_cpp(build / "decoder_layer")))
