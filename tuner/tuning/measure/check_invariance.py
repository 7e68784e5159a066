"""Decides whether a plan gives each token the very bits that it has alone."""

import random
from array import array
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

from tuner.backends.interface import Arguments, Backend, Span
from tuner.core.errors import PlanError
from tuner.core.operands import token_bytes
from tuner.core.plans.plan import DEFAULT, Lt, Plan, Steps
from tuner.core.problem import Problem
from tuner.core.routing import Routing, rows_of
from tuner.tuning.measure import cancelling
from tuner.tuning.measure.check import Checker, Rig, random_probe, reason_for
from tuner.tuning.measure.check_experts import ExpertsChecker
from tuner.tuning.measure.memory import UNIFORM, Memory
from tuner.tuning.measure.operands import ZEROS
from tuner.tuning.measure.weights import aligned

# A batch repeats this row of tokens. Its length is a prime, so each comes to every place in a tile.
_TOKENS = 7
_SEQUENCE = [*range(_TOKENS), *random.Random(0).choices(range(_TOKENS), k=61 - _TOKENS)]


class Batch:
    """A few tokens, over and over, and the outputs that each has alone. It serves every count."""

    def __init__(
        self,
        backend: Backend,
        largest: Problem,
        memory: Memory,
        rig_for: Callable[[Problem], AbstractContextManager[Rig]],
    ) -> None:
        self._backend, self._problem, self._memory = backend, largest, memory
        self._rig_for = rig_for

    def call_on(self, rig: Rig) -> Arguments:
        """Loads the inputs, unless they are loaded already."""
        self._memory.load_by(self._load)
        call = rig.operands.arguments(1, 1)
        if not self._problem.experts:
            return call
        ids, weights = self._routing
        return call._replace(expert_ids=ids.address, expert_weights=weights.address)

    @cached_property
    def outputs(self) -> Span:
        p, device = self._problem, self._backend.device
        pitch = p.out_dtype.bytes_of(p.ldc)
        alone, batch = (self._memory.allocate(aligned(x * pitch)) for x in (_TOKENS, p.n))
        with self._rig_for(replace(p, n=1)) as rig:
            for token in range(_TOKENS):
                call = self.call_on(rig)
                for span, content in self._tokens([token]):
                    device.upload(span.address, content)
                rig.run(DEFAULT, call, ZEROS, times=1)
                device.copy(alone.address + token * pitch, Span(call.c, pitch))
        self._load_tokens()
        for row, token in enumerate(_SEQUENCE[: p.n]):
            device.copy(batch.address + row * pitch, Span(alone.address + token * pitch, pitch))
        self._repeat(batch, len(_SEQUENCE) * pitch)
        return batch

    @cached_property
    def _routing(self) -> tuple[Span, Span]:
        size = token_bytes(self._problem)["expert_ids"] * self._problem.n
        return self._memory.allocate(size), self._memory.allocate(size)

    @cached_property
    def _weights(self) -> list[tuple[Span, bytes]]:
        """Returns each array of the first copy, with the bytes that it repeats."""
        arrays = []
        for index, p in enumerate(self._problem.products):
            own, rows = self._memory.weights[index], cancelling.rows(p, has_signal=index == 0)
            numbers, scales, zero_points = own.first_copy()
            arrays += [(numbers, _laid_out(p, rows)), (own.bias, bytes(256))]
            if p.is_quantised:
                arrays += (
                    (scales, cancelling.scales(p)),
                    (zero_points, bytes([cancelling.ZERO_POINT])),
                )
        return arrays

    def _tokens(self, sequence: list[int]) -> list[tuple[Span, bytes]]:
        p, memory = self._problem, self._memory
        sequence, own = sequence[: p.n], [cancelling.token(p, x) for x in range(_TOKENS)]
        arrays = [(memory.b, b"".join(own[x] for x in sequence)[: memory.b.size])]
        if p.experts:
            ids = rows_of(Routing.ALL_HERE, p.router, _TOKENS)
            weights = [[1 / (3 + x + slot) for slot in range(p.top_k)] for x in range(_TOKENS)]
            arrays += (
                (self._routing[0], array("i", (y for x in sequence for y in ids[x])).tobytes()),
                (self._routing[1], array("f", (y for x in sequence for y in weights[x])).tobytes()),
            )
        return arrays

    def _load(self) -> None:
        memory = self._memory
        others = (memory.residual, bytes(256)), (memory.b_scales, cancelling.token_scale())
        for span, content in (*self._weights, *others):
            self._fill(span, content)
        self._load_tokens()

    def _load_tokens(self) -> None:
        for span, content in self._tokens(_SEQUENCE):
            self._fill(span, content)

    def _fill(self, span: Span, content: bytes) -> None:
        if span.size:
            content = (content * -(-4096 // len(content)))[: span.size]
            self._backend.device.upload(span.address, content)
            self._repeat(span, len(content))

    def _repeat(self, span: Span, done: int) -> None:
        while done < span.size:
            more = Span(span.address, min(done, span.size - done))
            self._backend.device.copy(span.address + done, more)
            done += more.size


def _laid_out(p: Problem, rows: list[bytes]) -> bytes:
    if p.transa == "T":
        return b"".join(rows)
    size, times = p.a_dtype.size, -(-p.m // len(rows))
    lines = (b"".join(x[at : at + size] for x in rows) for at in range(0, p.k * size, size))
    return b"".join((line * times)[: p.m * size] for line in lines)


@dataclass
class InvariantChecker:
    """Adds to the checks of rightness. Each returns why the plan may not be used, or None."""

    values: Checker | ExpertsChecker
    batch: Batch

    def exact(self, plan: Plan) -> str | None:
        return self.keeps_bits(plan) or self.values.exact(plan)

    def full(self, plan: Plan) -> str | None:
        return self.keeps_bits(plan) or self.values.full(plan) or self._unlike_default(plan)

    def keep_output(self, plan: Plan) -> None:
        self.values.keep_output(plan)

    def keeps_bits(self, plan: Plan) -> str | None:
        rig, p = self.values, self.values.problem
        if reason := ruled_out(p, plan):
            return reason
        try:
            outputs, call = self.batch.outputs, self.batch.call_on(rig)
            rig.operands.reset_output(ZEROS)
            rig.backend.device.copy(call.c, Span(outputs.address, p.out_dtype.bytes_of(p.c.extent)))
            wanted = rig.backend.probes.checksum(rig.operands.output)
            _, got = rig.run(plan, call, ZEROS, times=1)
        except PlanError as error:
            return reason_for(error)
        return None if got == wanted else "it gives a token other bits than that has alone"

    def _unlike_default(self, plan: Plan) -> str | None:
        """Sums that cancel would not show how a plan rounds around a bias, a residual or a gate."""
        rig, p = self.values, self.values.problem
        probe = random_probe(p, rig.backend.target.architecture)
        rig.operands.memory.load(UNIFORM)
        call = rig.operands.arguments(*((1, 0) if p.experts else (probe.alpha, probe.beta)))
        try:
            sums = {rig.run(x, call, UNIFORM.other(2), times=1)[1] for x in {plan, DEFAULT}}
        except PlanError as error:
            return reason_for(error)
        return None if len(sums) == 1 else "on random data it gives other bits than the default"


def ruled_out(p: Problem, plan: Plan) -> str | None:
    """Says why a plan need not even be tried."""
    if plan == DEFAULT or isinstance(plan, Steps):
        return None
    if not isinstance(plan, Lt):
        return "the library would choose its kernel at each call"
    if p.epilogue.is_gated:
        return "the library's product is rounded before the gate"
    return "it splits k in a way of its own" if plan.split_k > 1 else None
