"""A problem that a program was seen to run, as a config's entry."""

from dataclasses import fields

from tuner.core.problem import Problem


def blas_entry(p: Problem) -> dict[str, object]:
    """Writes a BLAS call without what a config takes for granted."""
    if p.residual or p.is_quantised or p.gate_limit:  # which only a linear layer can be
        return linear_entry(p)
    entry: dict[str, object] = {"m": p.m, "n": p.n, "k": p.k, "transa": p.transa, "dtype": p.dtype}
    sizes = p.m, p.n, p.k, p.transa, p.transb
    packed = Problem.of(*sizes, dtype=p.dtype)
    untransposed = Problem.of(*sizes[:3], dtype=p.dtype)
    strided = Problem.of(*sizes, batch=p.batch, lda=p.lda, ldb=p.ldb, ldc=p.ldc)
    for key in (x.name for x in fields(Problem) if x.name not in ("accumulate", "residual")):
        implied = strided if "stride" in key else untransposed if "trans" in key else packed
        if getattr(p, key) != getattr(implied, key):
            entry[key] = getattr(p, key)
    return entry | {"epilogue": p.epilogue} | ({"beta": 1} if p.accumulate else {})


def linear_entry(p: Problem) -> dict[str, object]:
    entry: dict[str, object] = {"in_features": p.k, "out_features": p.m, "tokens": p.n}
    entry |= {"dtype": p.dtype, **p.quantization.keys, "epilogue": p.epilogue}
    entry |= {"weight_layout": "out_in" if p.transa == "T" else "in_out"}
    optional = {
        "residual": p.residual,
        "beta": int(p.accumulate and not p.residual),
        "ldx": p.ldb != p.k and p.ldb,
        "ldy": p.ldc != p.m and p.ldc,
        "out_dtype": p.out_dtype != p.dtype.output(None) and p.out_dtype,
        "weight_dtype": p.weight_dtype,
    }
    entry |= {key: value for key, value in optional.items() if value}
    return entry | rounding_keys(p) | limit_keys(p)


def limit_keys(p: Problem) -> dict[str, object]:
    return {"gate_limit": p.gate_limit} if p.gate_limit else {}


def rounding_keys(p: Problem) -> dict[str, object]:
    """A config lets FP8 and int8 layers round x unless it says otherwise."""
    could_round = p.quantization.may_round(p.dtype)
    return {"quantize_inputs": False} if could_round and not p.quantize_inputs else {}


def experts_entry(p: Problem) -> dict[str, object]:
    return {
        "experts": p.experts,
        **({"total_experts": p.total_experts} if p.total_experts else {}),
        "top_k": p.top_k,
        "hidden_size": p.k,
        "intermediate_size": p.inner,
        "dtype": p.dtype,
        **p.quantization.keys,
        **rounding_keys(p),
        "epilogue": p.epilogue,
        **limit_keys(p),
    }
