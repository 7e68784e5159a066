"""`logs/` holds what `record.py` made an H100's libraries write."""

import gzip
import io
import tracemalloc

import pytest

from tests.importers.lines import FP8_LINE, LINES, LOGS, LT, SCALED
from tuner.config import load_config
from tuner.importers import logs

IN_ALL = {
    "bf16 TN 4096x8x64",
    "fp16 NN 96x24x32 bias",
    "fp16 NN 56x24x32 ldb 96",
    "fp16 TT 48x24x32",
    "fp16 NN 40x24x16 batch 6",
    *(f"{dtype} NN 40x24x32" for dtype in ("fp32", "tf32", "fp64", "complex64")),
}


def test_cublaslt(imported_log):
    done = imported_log(LT)
    assert done.counts.keys() - IN_ALL == {
        "fp16 NN 80x24x32 bias_gelu",
        "fp16 NN 72x24x32 beta",
        "fp16 NN 48x24x16 batch 6 ldb 96 strides 0 16",
        "fp8_e4m3*fp8_e5m2>bf16 TN 32x16x64 bias",
        "fp8_channel*fp8_e4m3>bf16 TN 32x16x64",
        "int8>int32 TN 48x32x64",
        "fp16 NN 88x24x32",  # from row-major operands
    }
    assert done.counts.keys() >= IN_ALL and done.counts["bf16 TN 4096x8x64"] == 3
    assert "line 19: COMPUTE_16F is not supported" in done.err


def test_scales_by_block_and_by_row_make_linear_layers(imported_log):
    by_row = next(line for line in LT.splitlines(keepends=True) if "OUTER_VEC_32F" in line)
    by_block = by_row.replace("OUTER_VEC", "BLK128x128", 1).replace("OUTER_VEC", "VEC128")
    e4m3 = "Float8_e4m3fn"
    scaled = f"ScaledGemmTunableOp_{e4m3}_{e4m3}_Half_TN,tn_48_3_64_ld_64_64_48_rw_1_bias_Half\n"
    assert imported_log(by_block + by_block.replace("beta=0", "beta=1") + scaled).counts == {
        "fp8_block*fp8_e4m3>bf16 TN 32x16x64": 1,
        "fp8_block*fp8_e4m3>bf16 TN 32x16x64 residual beta": 1,
        "fp8_channel*fp8_e4m3>fp16 TN 48x3x64 bias": 1,
    }


@pytest.mark.parametrize("name", ["tunableop_results0.csv", "tunableop_untuned0.csv"])
def test_tunableop(imported_log, name):
    done = imported_log((LOGS / name).read_text())
    unsaid = {"fp16 NN 80x24x32 bias", "fp16 NN 72x24x32", "fp16 NN 48x24x16 batch 6 ldb 96"}
    assert done.counts == dict.fromkeys(IN_ALL | unsaid, 1)
    assert "records no beta" in done.err and "Not understood" not in done.err


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("GemmTunableOp_Half_TN,tn_64_2_32,Default,0.1", "fp16 TN 64x2x32"),
        ('"GemmTunableOp_Half_TN";"tn_64_2_32";"Default";"1,5E-02";', "fp16 TN 64x2x32"),
        ("GemmTunableOp_Half_TN\ttn_64_2_32\tDefault\t#N/A", "fp16 TN 64x2x32"),
        ("GemmTunableOp_float_TN,tn_32_1_1_ld_1_1_1", "fp32 TN 32x1x1"),
        (
            # What `record.py` multiplies: e5m2 activations, and e4m3 weights.
            "ScaledGemmTunableOp_Float8_e5m2_Float8_e4m3fn_BFloat16_TN,"
            "tn_32_16_64_ld_64_64_32_rw_0_bias_BFloat16,Gemm_Hipblaslt_7,1e-02",
            "fp8_e4m3*fp8_e5m2>bf16 TN 32x16x64 bias",
        ),
        (
            LINES[3].replace("beta=0 outOfPlace=0", "beta=1 outOfPlace=1"),
            "fp16 NN 96x24x32 bias residual beta",
        ),
        (
            LINES[16].replace("rows=32 cols=88 ld=88 order=ORDER_ROW", "rows=32 cols=88 ld=32"),
            "fp16 TN 88x24x32",
        ),
    ],
)
def test_other_lines(imported_log, line, problem):
    assert imported_log(line).counts == {problem: 1}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: (
            b'{"event": "start"}\n\xff\xfe binary\n' + text.replace("\n", "\nrank0: ").encode()
        ),
    ],
)
def test_however_it_was_saved(imported_log, saved):
    assert imported_log(saved(LT)).counts == imported_log(LT).counts


def test_lines_that_are_not_understood_are_counted(imported_log):
    cut, others = LINES[0][:300], LINES[0].replace("[Trace]", "[Api]")
    broken = "GemmTunableOp_Half_TN,tn_0_2_32\nGemmTunableOp_Half_TN,tn_64_\n"
    done = imported_log(f"{LINES[3]}{others}{cut}\n{cut}{LINES[0]}{broken}")
    assert [*done.counts] == ["fp16 NN 96x24x32 bias"]
    assert "3 of the lines that look like GEMMs, from line 3: the line is cut short" in done.err
    assert "1 of the lines that look like GEMMs, from line 5: m: 0 is not" in done.err


@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_a_last_line_that_ends_inside_a_size_is_cut_short(imported_log, end):
    whole = "GemmTunableOp_BFloat16_TN,tn_2048_48_2048_ld_2048_2048_2048\n"
    done = imported_log(f"{whole}GemmTunableOp_BFloat16_TN,tn_512_48_20{end}")
    assert [*done.counts] == ["bf16 TN 2048x48x2048"] and "older" not in done.err
    assert "1 of the lines that look like GEMMs, from line 2" in done.err
    assert "cut short" in done.err


def test_a_log_that_ends_before_a_line_shows_its_kind_says_so(imported_log):
    assert "it ends inside line 2" in imported_log(LINES[0] + LINES[0][:40]).err


@pytest.mark.parametrize("more", ["cScalePointer=0x10 dScalePointer=0x10", "aScaleMode=SCALAR_32F"])
def test_scales_that_change_nothing(imported_log, more):
    done = imported_log(FP8_LINE.replace("biasDataType", f"{more} biasDataType"))
    assert [*done.counts] == ["fp8_e4m3*fp8_e5m2>bf16 TN 32x16x64 bias"] and not done.err


@pytest.mark.parametrize(
    ("line", "note"),
    [
        (FP8_LINE.replace("biasData", "fastAccumulationFlag=1 biasData"), "fast accumulation"),
        (FP8_LINE.replace("biasDataType=14", "biasDataType=0"), "a bias in fp32 is taken as bf16"),
        (LINES[0].replace("COMPUTE_32F", "COMPUTE_32F_PEDANTIC"), "pedantic"),
        (LINES[0].replace("transa", "pointerMode=MODE_DEVICE transa"), "beta lies in device"),
        ("GemmTunableOp_Half_TN,tn_64_2_32\n", "an older PyTorch records no leading dimensions"),
        (SCALED.replace("bias_BFloat16", "bias_Half"), "a bias in fp16 is taken as bf16"),
        (SCALED, "TunableOp records neither fast accumulation nor scales by block"),
    ],
    ids=range(7),
)
def test_what_is_assumed_is_said(imported_log, line, note):
    done = imported_log(f"starting\n{line}{line}")
    assert [*done.counts.values()] == [2] and f"In 2 of the lines, from line 2: {note}" in done.err


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (SCALED.replace("rw_0", "rw_1"), "fp8_channel on types other than e4m3"),
        (FP8_LINE.replace("biasData", "aScaleMode=BLK128x128_32F biasData"), "scaling by BLK128"),
        (
            FP8_LINE.replace("biasData", "cScalePointer=0x1 biasData").replace("beta=0", "beta=1"),
            "a scale on C",
        ),
        (
            LINES[3]
            .replace("ld=96] D", "ld=0] D")
            .replace("beta=0 outOfPlace=0", "beta=1 outOfPlace=1"),
            "a C of another type or layout",
        ),
        ("GemmStridedBatchedTunableOp_Half_NN,nn_40_24_16\n", "the line is cut short"),
        (SCALED.removeprefix("Scaled"), "the line is cut short"),
        (SCALED[:70] + SCALED, "the line is cut short"),
    ],
    ids=range(7),
)
def test_what_no_problem_can_say_is_skipped(imported_log, line, reason):
    done = imported_log(LINES[0] + line)
    assert [*done.counts] == ["bf16 TN 4096x8x64"] and f"from line 2: {reason}" in done.err


def test_top_keeps_the_costliest(imported_log):
    big, small = (f"GemmTunableOp_Half_TN,tn_{m}_16_8192\n" for m in (8192, 64))
    assert [*imported_log(big + small * 3, "--top", 1).counts] == ["fp16 TN 8192x16x8192"]
    done = imported_log(big + small * 100, "--top", 1)
    assert done.counts == {"fp16 TN 64x16x8192": 100} and "Kept 1 of 2 problems" in done.err
    timed = big.replace("\n", ",Default,0.1\n") + small.replace("\n", ",Default,0.2\n")
    assert [*imported_log(timed, "--top", 1).counts] == ["fp16 TN 64x16x8192"]


def test_memory_does_not_grow_with_the_log(monkeypatch):
    monkeypatch.setattr(logs, "MAX_PROBLEMS", 50)

    def peak(shapes):
        lines = (f"GemmTunableOp_Half_TN,tn_4096_{n + 1}_4096\n" for n in range(shapes))
        log = io.StringIO("".join(lines))
        log.read(), log.seek(0)
        tracemalloc.start()
        draft = logs.draft_log("log", log, 1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert draft.lines[0].entry["n"] == shapes and "cheap calls are left out" in draft.text()
        return most

    assert peak(20_000) < 1.5 * peak(5_000)


@pytest.mark.parametrize(
    ("content", "flags", "reason"),
    [
        (b"", "", "is not a Hugging Face config.json, a TunableOp CSV, or a log"),
        (b"layers: []", "", "is not a Hugging Face config.json"),
        (LINES[-1].encode(), "", "has no GEMM that can be tuned. Not understood: 1 of"),
        (gzip.compress(LT.encode())[:-20], "", "cannot read source"),
        (LT.encode(), "--tokens 4", "--tokens applies to a model"),
        (LT.encode(), "-o source", "exists and differs"),
    ],
    ids=range(6),
)
def test_errors(command, tmp_path, content, flags, reason):
    (tmp_path / "source").write_bytes(content)
    done = command("import", "source", *flags.split())
    assert (done.code, done.out) == (2, "") and reason in done.err
    assert (tmp_path / "source").read_bytes() == content


@pytest.mark.parametrize("source", ["gone.log", "a/b/c", "./gone"])
def test_a_missing_file_is_not_sought_on_the_hub(command, source):
    assert f"cannot read {source}: No such file" in command("import", source).err


def test_a_files_name_stays_a_comment(command, tmp_path):
    name = "x\nworkspace: 0\u2028cache: warm"
    (tmp_path / name).write_text(LT)
    assert command("import", name, "-o", "out.yaml").code == 0
    assert vars(load_config(tmp_path / "out.yaml").conditions) == {
        "workspace_bytes": 32 << 20,
        "cache": "cold",
        "overlap": False,
        "batch_invariant": False,
    }
