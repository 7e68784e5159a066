"""One table of cases for every piece of code that finds a row or runs it.

A library plan's `option` tells which row it came from.
"""

from typing import NamedTuple

from tests.standins.library import FAST, H100, request_for
from tests.standins.results import beaten, make_result
from tuner.core.plans.plan import Lt
from tuner.kernels.linear import pieces, small_batch
from tuner.kernels.linear.pieces import in_steps

CONFIG = """
    in_features: 16
    layers:
      - {name: ranged, out_features: 24, tokens: 1..8}
      - {name: single, out_features: 24, tokens: 3}
      - {name: twin, out_features: 24, tokens: 1..8}
      - {name: layered, out_features: 40, tokens: [1..8, 7, 6..12]}
      - {name: kernel, out_features: 48, tokens: 2}
      - {name: staged, out_features: 301, tokens: 80}
      - {name: halfway, out_features: 309, tokens: 80}
      - {name: refused, out_features: 56, tokens: 2}
      - {name: failing, out_features: 64, tokens: 2}
"""
REFUSED, FAILING = Lt(algo=7), Lt(algo=8)  # by the stand-ins' check, and only when launched


def plan_for(first, last):
    return Lt(algo=66, option=100 * first + last)


def result_of(call):
    p, plan = call.problem, plan_for(*call.tokens)
    if call.layer == "kernel":
        return beaten(
            p, small_batch.plan(request_for(p), small_batch.ranked_shapes(p, H100, 80)[0]), plan
        )
    if call.layer == "staged":
        cuts = pieces.designs(p, H100, 1 << 20)[0]
        return beaten(p, in_steps([cut._replace(plan=FAST) for cut in cuts]), plan)
    if call.layer == "halfway":
        first, *rest = pieces.designs(p, H100, 1 << 20)[0]
        cuts = [first._replace(plan=FAST), *(cut._replace(plan=FAILING) for cut in rest)]
        return beaten(p, in_steps(cuts), plan)
    plan = {"refused": REFUSED, "failing": FAILING}.get(call.layer, plan)
    return make_result(p, plan, summary=f"the plan of {call.tokens}")


class Case(NamedTuple):
    layer: str
    tokens: int
    row: tuple[str, int, int] | None
    runs: str  # its "steps", its "plan", the "default", or an "error"
    when: str = ""


CASES = [
    Case("ranged", 2, ("ranged", 1, 4), "plan"),
    Case("ranged", 8, ("ranged", 5, 8), "plan"),
    Case("ranged", 9, None, "default"),
    Case("ranged", 9, None, "error", "require"),
    # An exact count inside another layer's range, and the other way round.
    Case("ranged", 3, ("single", 3, 3), "plan"),
    Case("single", 3, ("single", 3, 3), "plan"),
    Case("single", 6, ("ranged", 5, 8), "plan"),
    # Of equals, the layer's own.
    Case("twin", 1, ("twin", 1, 4), "plan"),
    Case("twin", 3, ("single", 3, 3), "plan"),
    # It is the intervals that count, not the ranges that they came from.
    Case("layered", 6, ("layered", 5, 8), "plan"),
    Case("layered", 7, ("layered", 7, 7), "plan"),
    Case("layered", 9, ("layered", 6, 9), "plan"),
    Case("layered", 10, ("layered", 10, 12), "plan"),
    Case("ranged", 2, ("ranged", 1, 4), "default", "misaligned"),
    Case("ranged", 2, ("ranged", 1, 4), "default", "upgraded"),
    Case("kernel", 2, ("kernel", 2, 2), "steps"),
    Case("kernel", 2, ("kernel", 2, 2), "steps", "upgraded"),
    Case("kernel", 2, ("kernel", 2, 2), "default", "misaligned"),
    Case("kernel", 2, ("kernel", 2, 2), "plan", "unbuilt"),
    Case("kernel", 2, ("kernel", 2, 2), "plan", "unbuilt require"),
    Case("kernel", 2, ("kernel", 2, 2), "default", "unbuilt upgraded"),
    Case("kernel", 2, ("kernel", 2, 2), "plan", "launch_fails"),
    Case("kernel", 2, ("kernel", 2, 2), "error", "launch_fails require"),
    Case("staged", 80, ("staged", 80, 80), "steps"),
    Case("staged", 80, ("staged", 80, 80), "default", "upgraded"),
    Case("staged", 80, ("staged", 80, 80), "plan", "launch_fails"),  # before y is written
    Case("halfway", 80, ("halfway", 80, 80), "error"),  # after some of y is
    Case("refused", 2, ("refused", 2, 2), "default"),
    Case("refused", 2, ("refused", 2, 2), "error", "require"),
    Case("failing", 2, ("failing", 2, 2), "default"),
    Case("failing", 2, ("failing", 2, 2), "error", "require"),
]
