import pytest

from tuner.config import load_config
from tuner.core.errors import InputError

GEMM = "m: 8, n: 4, k: 16"
LINEAR = "in_features: 8, out_features: 4"
BLOCK = "hidden_size: 64, batch_size: 1, seq_len: 8"


def message(path):
    with pytest.raises(InputError) as raised:
        load_config(path)
    return str(raised.value).removeprefix(str(path))


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (f"{GEMM}, dtpye: fp16", "dtpye: unknown key; did you mean `dtype`?"),
        (f"{GEMM}, dtype: fp15", "dtype: 'fp15' is not a type; use one of fp16"),
        (f"{GEMM}, out_dtype: bf16", "out_dtype: fp16 cannot give bf16; use fp16 or fp32"),
        (f"{GEMM}, transa: X", "transa: 'X' is not a transpose; use N, T or C"),
        (f"{GEMM}, lda: 7", "lda: 7 is too small; use 8 or more"),
        (f"{GEMM}, lda: 15, layout: row_major", "lda: 15 is too small; use 16 or more"),
        (f"{GEMM}, stride_a: 128", "stride_a: is the step between batches; give `batch` too"),
        (f"{GEMM}, batch: 2, stride_c: 8", "stride_c: 8 makes the outputs overlap; use 32"),
        (f"{GEMM}, batch: 2, stride_a: 0, passes: all", "stride_a: the batches share"),
        (f"{GEMM}, tokens: 4", "tokens: does not apply to a BLAS call"),
        (f"{GEMM}, workspace: 0", "workspace: holds for the whole config"),
        (f"{GEMM}, m: 9", "m: already set on line 3"),
        (f"{GEMM}, alpha: nan", "alpha: 'nan' is not a number"),
        (f"{GEMM}, passes: backward", "passes: 'backward' is not a choice; use forward or"),
        (f"{GEMM}, name: a", "name: 'a' is taken by the layer on line 2; rename one"),
        (f"{GEMM}, name: a.", "name: 'a.' is `a` in C++, as is the layer on line 2"),
        (f"{GEMM}, name: '../x'", "name: '../x' cannot name generated code"),
        ("m: 8, n: 4", "k: missing; a BLAS call needs m, n, k"),
        ("m: 8, n: 4, k: 0", "k: '0' is not a whole number from 1 to 2147483647"),
        ("m: 8, n: 4, k: 2147483648", "k: '2147483648' is not a whole number"),
        ("m: 8, n: 4, k: 1.5", "k: '1.5' is not a whole number"),
        ("m: 8, n: 4, k: 0512", "k: '0512' starts with a zero"),
        ("m: 8, n: 4, k: [1,024]", "1,024 may be one number or two; write 1024, or [1, 24]"),
        ("m: 8, n: 4, k: [16, 8,192]", "8,192 may be one number or two; write 8192, or [8, 192]"),
        ("m: 4,096, n: 4, k: 8", "4,096 may be one number or two"),
        ("m: '4,096', n: 4, k: 8", "m: '4,096' is not one number"),
        ("m: 4 096, n: 4, k: 8", "m: '4 096' is not one number"),
        ("m: 8.000, n: 4, k: 8", "m: '8.000' looks like thousands"),
        (f"{LINEAR}, tokens: 1:16", "tokens: '1:16' is not a count, or a range"),
        (f"{LINEAR}, tokens: '1..256,1024'", "tokens: '1..256,1024' is not one range"),
        (f"{LINEAR}, tokens: 1, bias: true", "bias: unknown key; write `epilogue: bias`"),
        ("m: 8, n: 4, k: []", "k: the list is empty"),
        ("m: 8, n: 4, k: ", "k: has no value"),
        ("name: x", "layers: this layer has no shape"),
        (LINEAR, "tokens: missing; a linear layer needs"),
        (f"{LINEAR}, tokens: 2, ldx: 7", "ldx: 7 is too small; use 8 or more"),
        (f"{LINEAR}, tokens: 2, lda: 8", "lda: does not apply to a linear layer"),
        (f"{BLOCK}, heads: 7", "heads: 7 does not divide 64; give `head_dim`"),
        (f"{BLOCK}, heads: 8, kv_heads: 3", "kv_heads: 3 must divide the 8 heads"),
        (f"{GEMM}, dtype: int32", "dtype: int32 is only an output type"),
        (f"{GEMM}, dtype: int8, alpha: 2", "alpha: an int32 output takes alpha 1"),
        (f"{GEMM}, dtype: e4m3, weight_dtype: e5m2fnuz", "weight_dtype: fp8_e5m2_fnuz cannot"),
        (f"{GEMM}, dtype: e4m3fnuz, out_dtype: e4m3", "out_dtype: fp8_e4m3_fnuz cannot give"),
        (f"{GEMM}, weight_dtype: e4m3", "weight_dtype: fp8_e4m3 cannot multiply fp16"),
        (f"{GEMM}, dtype: e4m3, out_dtype: e4m3, beta: 1", "out_dtype: an FP8 output cannot"),
        (f"{GEMM}, dtype: complex64, passes: all", "passes: the backward passes need a real"),
        (f"{GEMM}, dtype: complex64, epilogue: relu", "epilogue: relu needs a real type"),
        (f"{GEMM}, epilogue: silu", "epilogue: 'silu' is not a choice; use none or bias"),
        (f"{BLOCK}, heads: 8, gated: true, epilogue: gelu", "epilogue: `gated` activates"),
        (f"{LINEAR}, tokens: 2, residual: true, beta: 0", "beta: scales the residual"),
        ("m: 8, n: 1..4, k: 8", "n: '1..4' is a range, which only `tokens` can be"),
        (f"{LINEAR}, tokens: 9..2", "tokens: '9..2' is empty"),
        (f"{LINEAR}, tokens: 0..2", "tokens: '0' is not a whole number"),
        (f"{LINEAR}, tokens: 1-256", "tokens: '1-256' is not a count, or a range such as"),
        (f"{LINEAR}, tokens: 1...4", "tokens: '1...4' is not a count, or a range"),
        (f"{LINEAR}, tokens: 1..1e6", "tokens: '1..1e6' has over 65536 counts"),
    ],
)
def test_a_bad_entry_is_named_by_line_key_and_fix(write_config, entry, expected):
    path = write_config(f"layers:\n  - {{name: a, {GEMM}}}\n  - {{{entry}}}\n")
    assert message(path).startswith(f":3: {expected}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ":1: a config is a mapping with `layers`"),
        ("dtype: fp16\nlayers: []", ":2: layers: list at least one layer"),
        ("layers: {m: 1}", ":1: layers: takes a list"),
        ("- 5", ":1: a layer is a mapping"),
        ("- m: 1\n  n: 2\n  k: x", ":3: k: 'x' is not"),
        ("- {m: 1\n- {m: 2}", ":2: not YAML"),
        ("layers:\n\t- {m: 1}", ":2: not YAML: found character that cannot start any token"),
        (f"workspace: lots\nlayers: [{{{GEMM}}}]", ":1: workspace: 'lots' is not a size"),
        (f"lda: 2\nlayers:\n- {{{GEMM}}}", ":1: lda: for the layer on line 3, 2 is too small"),
        (f"workspace: 32\nlayers: [{{{GEMM}}}]", ":1: workspace: '32' needs a unit"),
        (r'- {m: "\U99999999"}', ":1: not YAML"),
        (r'- {"a\nb": 1}', ":1: a key must be a plain word"),
        ("&a [*a]", ":1: nested too deeply, or an alias refers to itself"),
    ],
)
def test_a_bad_file(write_config, text, expected):
    assert message(write_config(text)).startswith(expected)


def test_a_file_that_is_missing_or_not_text(tmp_path):
    assert "No such file" in message(tmp_path / "absent.yaml")
    (tmp_path / "binary.yaml").write_bytes(b"\x80\x81\x01")
    assert "this is not text" in message(tmp_path / "binary.yaml")
