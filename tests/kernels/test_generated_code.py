"""NAME_kernels.cu: compiled by nvcc, and run through the launcher on an emulated GPU."""

import re
import shutil

import pytest

from tests import cpp
from tests.kernels import KERNELS, generate_awkward
from tests.kernels.variety import compile_varied
from tests.standins.emulator import build_driver


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    generate_awkward(folder := tmp_path_factory.mktemp("kernels"))
    return folder


@pytest.fixture(scope="module")
def drive(folder, standin_cuda):
    assert (folder / "model_kernels.cu").read_text().count("1) GEMM_TUNED_CLUSTER") >= 5
    program = build_driver(folder, standin_cuda)

    def drive(*flags, **environment):
        rows = cpp.outcomes(cpp.run(program, *flags, **environment))
        assert not [row for row in rows if row[1:3] != ("ok", "right")]
        return {row[0]: row[3] for row in rows}

    return drive


def count(explanations, words):
    return sum(words in why for why in explanations.values())


@pytest.mark.parametrize("flags", [[], ["in_place"]])
def test_every_kernel_and_piece_is_exact(drive, flags):
    ran = drive("require", *flags)
    assert (count(ran, "the generated kernel runs"), count(ran, "generated steps")) == (KERNELS, 2)


def test_kernels_outlive_a_library_upgrade_but_pieces_do_not(drive):
    ran = drive(STANDIN_VERSION=130200)
    assert (count(ran, "the generated kernel runs"), count(ran, "default runs")) == (KERNELS, 2)


def test_kernels_stay_off_other_cards_and_misaligned_pointers(drive):
    assert count(drive(STANDIN_DEVICE="NVIDIA H200"), "the default runs") == KERNELS + 2
    assert count(drive("offset=1"), "misaligned") == KERNELS + 2


def test_the_library_runs_where_a_kernel_was_built_too_old_or_lacks_workspace(
    drive, folder, import_file
):
    rows = import_file(folder / "model.py").tables[0].rows
    last_rows = {row.layer: row for row in rows if len(row.steps) == 1}.values()
    newer = sum(row.steps[0].architecture == 90 for row in last_rows)
    ran = drive("workspace=8192", STANDIN_PTX=80)
    # A gate's library plan was tuned for the whole workspace.
    assert count(ran, "the best library plan runs") + count(ran, "too small") >= newer + 1
    assert count(ran, "the generated kernel runs") == KERNELS - newer
    assert "library" in ran["staged"] and "generated steps" in ran["padded"]


@pytest.mark.parametrize("architecture", ["80", "90a", "100", "120"])
def test_nvcc_compiles_them(folder, architecture):
    compile_varied(folder, architecture)


def test_nvcc_compiles_the_shipped_kernels(tmp_path):
    source = cpp.ROOT / "generated/engine_kernels.cu"
    cpp.nvcc("-arch=sm_90", "-c", source, "-o", tmp_path / "kernels.o")


@pytest.mark.parametrize(
    ("flags", "built"),
    [
        ("-arch=sm_75", 0),
        ("-arch=sm_80", 5),
        ("-arch=sm_90 -DGEMM_TUNED_NVCC=1200", 5),
        ("-arch=sm_120", 6),
    ],
)
def test_a_kernel_that_a_build_cannot_have_is_left_out(command, tmp_path, flags, built):
    """Of stored sources, whose instructions have no guards of their own."""
    sample = cpp.ROOT / "tests/formats/1/small"
    shutil.copytree(sample / "results", tmp_path / "results")
    command("render", sample / "model.yaml", "--out", tmp_path)
    cpp.nvcc(*flags.split(), "--ptx", tmp_path / "model_kernels.cu", "-o", tmp_path / "x.ptx")
    ptx = (tmp_path / "x.ptx").read_text()
    threads = re.findall(r"\.maxntid (\d+)", ptx)
    assert (len(threads), threads.count("1")) == (6, 6 - built)
    assert ("L2::128B" in ptx, "st.async" in ptx) == (built > 0, built == 6)
