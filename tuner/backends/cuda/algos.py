"""Converts between plans and cuBLASLt's opaque algorithms, and reads what an algorithm can do."""

import ctypes
import re
from dataclasses import fields
from typing import Any

from nvmath.bindings import cublasLt as lt

from tuner.core.plans.plan import REDUCE_IN_ACCUMULATOR, Lt
from tuner.core.plans.space import Algorithm, Size

_Cap = lt.MatmulAlgoCapAttribute
# A plan's fields are in the order of cublasLtMatmulAlgoConfigAttributes_t.
_ATTRIBUTES: list[tuple[str, Any]] = list(
    zip(
        (field.name for field in fields(Lt) if field.name != "kind"),
        [ctypes.c_int32] * 7 + [ctypes.c_uint16] * 2,
        strict=True,
    )
)


def _sizes(enum: Any) -> dict[int, Size]:
    """The names of tiles and of cluster shapes hold their sizes."""
    matches = ((item, re.search(r"(\d+)x(\d+)", item.name)) for item in enum)
    return {int(item): (int(match[1]), int(match[2])) for item, match in matches if match}


TILES = _sizes(lt.MatmulTile)
CLUSTERS = _sizes(lt.ClusterShape)


def configure(algo: Any, plan: Lt, now: Lt | None = None) -> None:
    """Sets all but the id, which `cublasLtMatmulAlgoInit` has set, and what holds `now`."""
    for attribute, (name, ctype) in enumerate(_ATTRIBUTES[1:], start=1):
        if now is None or getattr(now, name) != getattr(plan, name):
            value = ctype(getattr(plan, name))
            lt.matmul_algo_config_set_attribute(
                algo, attribute, ctypes.addressof(value), ctypes.sizeof(value)
            )


def plan_of(algo: Any) -> Lt:
    values = {}
    written = ctypes.c_size_t()
    for attribute, (name, ctype) in enumerate(_ATTRIBUTES):
        value = ctype()
        lt.matmul_algo_config_get_attribute(
            algo,
            attribute,
            ctypes.addressof(value),
            ctypes.sizeof(value),
            ctypes.addressof(written),
        )
        values[name] = value.value
    return Lt(**values)


def algorithm_of(algo: Any, algo_id: int) -> Algorithm:
    reductions = _capability(algo, _Cap.REDUCTION_SCHEME_MASK)
    return Algorithm(
        algo=algo_id,
        tiles={tile: TILES.get(tile) for tile in _capabilities(algo, _Cap.TILE_IDS) or [0]},
        stages=tuple(_capabilities(algo, _Cap.STAGES_IDS) or [0]),
        options=_capability(algo, _Cap.CUSTOM_OPTION_MAX) + 1,
        # No capability lists these two, so the search offers them all.
        inner_shapes=tuple(map(int, lt.MatmulInnerShape)),
        clusters=CLUSTERS,
        splits_k=bool(
            _capability(algo, _Cap.SPLITK_SUPPORT) and reductions & REDUCE_IN_ACCUMULATOR
        ),
        swizzles=_capability(algo, _Cap.CTA_SWIZZLING_SUPPORT) == 1,
    )


def alignment_of(algo: Any) -> int:
    return max(_capability(algo, _Cap[f"MIN_ALIGNMENT_{matrix}_BYTES"]) for matrix in "ABCD")


def describe(plan: Lt) -> str:
    words = [f"algo {plan.algo}"]
    if plan.tile in TILES:
        words.append("tile {}x{}".format(*TILES[plan.tile]))
    if CLUSTERS.get(plan.cluster, (1, 1)) != (1, 1):
        words.append("cluster {}x{}".format(*CLUSTERS[plan.cluster]))
    if plan.split_k not in (0, 1):
        words.append(f"split-K {plan.split_k}")
    if plan.option:
        words.append(f"option {plan.option}")
    if plan.swizzle:
        words.append("swizzled")
    return ", ".join(words)


def _capability(algo: Any, which: int) -> int:
    return _read_capability(algo, which, 1)[0]


def _capabilities(algo: Any, which: int) -> list[int]:
    needed = ctypes.c_size_t()
    lt.matmul_algo_cap_get_attribute(algo, which, 0, 0, ctypes.addressof(needed))
    return _read_capability(algo, which, needed.value // 4) if needed.value else []


def _read_capability(algo: Any, which: int, count: int) -> list[int]:
    values, written = (ctypes.c_int32 * count)(), ctypes.c_size_t()
    lt.matmul_algo_cap_get_attribute(
        algo, which, ctypes.addressof(values), ctypes.sizeof(values), ctypes.addressof(written)
    )
    return list(values)
