"""`logs/` holds what `record.py` made an H100's libraries write."""

import gzip
import io
import tracemalloc
from pathlib import Path

import pytest

from tuner.config import load_config
from tuner.importers import logs

LOGS = Path(__file__).parent / "logs"
LT = (LOGS / "cublaslt.log").read_text()
LINES = LT.splitlines(keepends=True)
IN_ALL = {
    "bf16 TN 4096x8x64",
    "fp16 NN 96x24x32 bias",
    "fp16 NN 56x24x32 ldb 96",
    "fp16 TT 48x24x32",
    "fp16 NN 40x24x16 batch 6",
    *(f"{dtype} NN 40x24x32" for dtype in ("fp32", "tf32", "fp64", "complex64")),
}


def words(p):
    text = str(p) + f" ldb {p.ldb}" * (p.ldb != p.b.rows) + " beta" * p.accumulate
    packed = p.batch == 1 or (p.stride_a, p.stride_b) == (p.lda * p.a.cols, p.ldb * p.b.cols)
    return text + f" strides {p.stride_a} {p.stride_b}" * (not packed)


@pytest.fixture
def imported(command, tmp_path):
    def run(content, *flags):
        (tmp_path / "source").write_bytes(content.encode() if isinstance(content, str) else content)
        done = command("import", "source", *flags)
        assert done.code == 0, done.err
        (tmp_path / "log.yaml").write_text(done.out)
        model = load_config(tmp_path / "log.yaml")
        assert not model.warnings
        done.counts = {words(x.calls[0].problem): x.count for x in model.layers}
        return done

    return run


def test_cublaslt(imported):
    done = imported(LT)
    assert done.counts.keys() - IN_ALL == {
        "fp16 NN 80x24x32 bias_gelu",
        "fp16 NN 72x24x32 beta",
        "fp16 NN 48x24x16 batch 6 ldb 96 strides 0 16",
        "fp8_e4m3*fp8_e5m2>bf16 TN 32x16x64 bias",
        "int8>int32 TN 48x32x64",
        "fp16 NN 88x24x32",  # from row-major operands
    }
    assert done.counts.keys() >= IN_ALL and done.counts["bf16 TN 4096x8x64"] == 3
    assert "line 18: scaling by row or block is not supported" in done.err
    assert "line 19: COMPUTE_16F is not supported" in done.err


@pytest.mark.parametrize("name", ["tunableop_results0.csv", "tunableop_untuned0.csv"])
def test_tunableop(imported, name):
    done = imported((LOGS / name).read_text())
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
            "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_BFloat16_TN,"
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
def test_other_lines(imported, line, problem):
    assert imported(line).counts == {problem: 1}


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
def test_however_it_was_saved(imported, saved):
    assert imported(saved(LT)).counts == imported(LT).counts


def test_lines_that_are_not_understood_are_counted(imported):
    cut, others = LINES[0][:300], LINES[0].replace("[Trace]", "[Api]")
    broken = "GemmTunableOp_Half_TN,tn_0_2_32\nGemmTunableOp_Half_TN,tn_64_\n"
    done = imported(f"{LINES[3]}{others}{cut}\n{cut}{LINES[0]}{broken}")
    assert [*done.counts] == ["fp16 NN 96x24x32 bias"]
    assert "3 of the lines that look like GEMMs, from line 3: the line is cut short" in done.err
    assert "1 of the lines that look like GEMMs, from line 5: m: 0 is not" in done.err


def test_top_keeps_the_costliest(imported):
    big, small = (f"GemmTunableOp_Half_TN,tn_{m}_16_8192\n" for m in (8192, 64))
    assert [*imported(big + small * 3, "--top", 1).counts] == ["fp16 TN 8192x16x8192"]
    done = imported(big + small * 100, "--top", 1)
    assert done.counts == {"fp16 TN 64x16x8192": 100} and "Kept 1 of 2 problems" in done.err
    timed = big.replace("\n", ",Default,0.1\n") + small.replace("\n", ",Default,0.2\n")
    assert [*imported(timed, "--top", 1).counts] == ["fp16 TN 64x16x8192"]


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
    }
