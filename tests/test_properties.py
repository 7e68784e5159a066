"""Whatever the input: the right problems all the way to the tables, or an `InputError`."""

import io
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tests.standins.results import generate
from tuner.config import load_config
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.core.problem import Problem
from tuner.importers.logs import draft_log
from tuner.importers.serving.fusing import fuse
from tuner.importers.serving.gpus import Gpus
from tuner.importers.serving.tensor_parallel import shard
from tuner.importers.weight import Weight
from tuner.results.target_folder import TargetFolder

HERE = Path(__file__).parent
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[*HealthCheck],
)
sizes = st.integers(1, 40) | st.integers(1, 2**31 - 1)
small_lists = st.lists(st.integers(1, 99), min_size=1, max_size=2)
common = {
    "name": st.from_regex(r"[A-Za-z][A-Za-z0-9_. -]{0,8}", fullmatch=True).map(str.strip),
    "dtype": st.sampled_from(["fp16", "BF16", "tf32", "double", "e4m3", "int8", "complex64"]),
    "passes": st.sampled_from(["forward", "all"]),
    "epilogue": st.sampled_from([*map(str, Epilogue)]),
}
ops = st.sampled_from("NTC")
entries = st.one_of(
    st.fixed_dictionaries(
        {"in_features": sizes, "out_features": sizes, "tokens": small_lists | st.just("2..9")},
        optional=common | {"residual": st.booleans(), "weight_layout": st.just("in_out")},
    ),
    st.fixed_dictionaries(
        {"m": sizes | small_lists, "n": sizes, "k": sizes},
        optional=common
        | {
            "batch": small_lists,
            "transa": ops,
            "transb": ops,
            "layout": st.just("row_major"),
            "beta": st.just(1),
        },
    ),
    st.fixed_dictionaries(
        {
            "hidden_size": st.just(48),
            "heads": st.integers(1, 4),
            "batch_size": small_lists,
            "seq_len": sizes,
        },
        optional=common,
    ),
)


@st.composite
def damaged(draw, text):
    """With a few stretches replaced."""
    noise = st.text(max_size=3) | st.sampled_from([*"[]{}:,-&*#\"'\n\t=_0", "9" * 30, "null", "-1"])
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.randoms(use_true_random=False)).randrange(len(text))
        text = text[:start] + draw(noise) + text[start + draw(st.integers(0, 6)) :]
    return text


@seeded
@given(st.lists(entries, min_size=1, max_size=3), st.sampled_from([json.dumps, yaml.safe_dump]))
def test_each_problem_is_found_in_the_rendered_table(tmp_path, import_file, layers, dump):
    (tmp_path / "model.yaml").write_text(dump(layers))
    try:
        model = generate(tmp_path / "model.yaml", tmp_path)
    except InputError:
        assume(False)
    module = import_file(tmp_path / "model.py")
    for call in model.calls:
        assert module.find(module.tables[0], module.Problem(**asdict(call.problem)))
    rows = (tmp_path / "model.hpp").read_text().count(", /*tokens=*/")
    assert rows == len(module.tables[0].rows) >= len(model.calls)


@seeded
@given(damaged((HERE / "awkward.yaml").read_text()))
def test_a_damaged_config_renders_or_is_refused(tmp_path, import_file, text):
    (tmp_path / "model.yaml").write_text(text)
    try:
        generate(tmp_path / "model.yaml", tmp_path)
    except InputError as error:
        assert "model.yaml" in str(error)
    else:
        assert import_file(tmp_path / "model.py").tables[0].rows


@seeded
@given(damaged(next(HERE.glob("formats/1/results/stand*")).read_text()))
def test_a_damaged_results_file_opens_or_is_named(tmp_path, text):
    (tmp_path / "some.json").write_text(text)
    try:
        assert TargetFolder(tmp_path / "some.json").read()[1].results
    except InputError as error:
        assert "some.json" in str(error)


def imported(text, folder):
    (folder / "log.yaml").write_text(draft_log("log", io.StringIO(text), None).text())
    return {x.calls[0].problem: x.count for x in load_config(folder / "log.yaml").layers}


@st.composite
def logged_problems(draw):
    m, n, k, batch = (draw(st.integers(least, 300)) for least in (2, 2, 2, 1))
    shape = m, n, k, draw(st.sampled_from("NT")), draw(st.sampled_from("NT"))
    packed = Problem.of(*shape)
    lds = {x: getattr(packed, x) + draw(st.integers(0, 2)) for x in ("lda", "ldb", "ldc")}
    return Problem.of(
        *shape, dtype=draw(st.sampled_from([DType.FP16, DType.BF16])), batch=batch, **lds
    )


def as_tunableop(p):
    ops, kind = p.transa + p.transb, "Half" if p.dtype == "fp16" else "BFloat16"
    sizes = f"{p.m}_{p.n}_{p.k}_B_{p.batch}_ld_{p.lda}_{p.ldb}_{p.ldc}"
    return f"GemmStridedBatchedTunableOp_{kind}_{ops},{ops.lower()}_{sizes}\n"


def as_cublaslt(p):
    kind = "R_16F" if p.dtype == "fp16" else "R_16BF"
    layouts = " ".join(
        f"{name}=0X10 {name}desc=[type={kind} rows={x.rows} cols={x.cols} ld={x.ld} "
        f"batchCount={x.batch} stridedBatchOffset={x.stride}]"
        for name, x in zip("ABCD", (p.a, p.b, p.c, p.c), strict=True)
    )
    return (
        f"[Trace][cublasLtMatmul] {layouts} computeDesc=[computeType=COMPUTE_32F scaleType=R_32F "
        f"transa=OP_{p.transa} transb=OP_{p.transb}] algo=[] workSpace=0X0 workSpaceSizeInBytes=0 "
        "beta=0 outOfPlace=0 stream=0X0\n"
    )


@seeded
@given(st.dictionaries(logged_problems(), st.integers(1, 3), min_size=1, max_size=5))
@pytest.mark.parametrize("write", [as_tunableop, as_cublaslt])
def test_a_log_gives_back_its_problems(tmp_path, write, counts):
    assert imported("".join(write(p) * n for p, n in counts.items()), tmp_path) == counts


@seeded
@given(st.one_of(damaged(x.read_text()) for x in sorted(HERE.glob("importers/logs/*"))))
def test_whatever_a_damaged_log_gives_is_a_valid_config(tmp_path, text):
    with suppress(InputError):
        text = draft_log("log", io.StringIO(text), None).text()
    (tmp_path / "log.yaml").write_text(text)
    assert load_config(tmp_path / "log.yaml").layers


@seeded
@given(*(st.sampled_from([1, 2, 4, 8]) for _ in range(3)), st.integers(1, 128))
def test_sharding_and_fusing_commute_and_keep_every_head(kv_heads, group, gpus, size):
    heads = kv_heads * group
    assume(heads % gpus == 0)

    def attention(**outputs):
        def weight(name, in_, out):
            path = f"layers.0.attn.{name}"
            return Weight(
                path=path,
                in_features=in_,
                out_features=out * size,
                layout="out_in",
                bias=False,
                heads=heads,
            )

        return [
            *(weight(name, 7, n) for name, n in outputs.items()),
            weight("o_proj", heads * size, 1),
        ]

    apart = attention(q_proj=heads, k_proj=kv_heads, v_proj=kv_heads)
    shares = fuse(shard(apart, Gpus(gpus)))
    assert shares == shard(attention(qkv_proj=heads + 2 * kv_heads), Gpus(gpus))
    assert shares[0].out_features * gpus == (heads + 2 * max(kv_heads, gpus)) * size
