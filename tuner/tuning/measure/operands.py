"""Where one problem's operands lie in the memory that was set aside."""

from tuner.backends.interface import Arguments, Backend, Span, Values
from tuner.core.problem import Problem
from tuner.core.routing import Routing
from tuner.tuning.measure.memory import GUARD_BYTES, MAX_LAUNCHES, Memory, output_bytes
from tuner.tuning.measure.weights import copy_sizes

ZEROS = Values(seed=0)  # for an output, and in no other sense


class Operands:
    def __init__(self, backend: Backend, problem: Problem, memory: Memory) -> None:
        self._backend, self._problem, self.memory = backend, problem, memory
        self._a, self._a_bytes = (
            memory.weights[0].numbers,
            copy_sizes(problem.products[0], problem.experts)[0],
        )
        self.output = Span(memory.output.address, output_bytes(problem))
        wanted = memory.copies_wanted(problem)
        self._copies = min(wanted, self._a.size // self._a_bytes)
        # With too few copies to outlast the cache, a recording uses each only once.
        self.max_launches = MAX_LAUNCHES if self._copies == wanted else self._copies

    def reset_output(self, values: Values | None) -> None:
        if values == ZEROS:
            self._backend.probes.fill_bytes(self.output, 0, range(1))
        else:
            self._backend.probes.fill(self.output, self._problem.out_dtype, values)

    def weights(self, launch: int) -> Span:
        return Span(self._a.address + launch % self._copies * self._a_bytes, self._a_bytes)

    def arguments(
        self,
        alpha: complex,
        beta: complex,
        launch: int = 0,
        in_place: bool = False,
        routing: Routing = Routing.BALANCED,
    ) -> Arguments:
        """With `in_place`, a residual is the output itself."""
        memory, p = self.memory, self._problem
        copy = launch % self._copies
        scale_a, scale_b, scale_c = memory.scale_addresses(copy)
        residual = self.output if in_place else memory.residual
        call = Arguments(
            a=self.weights(launch).address,
            b=memory.b.address,
            c=self.output.address + GUARD_BYTES,
            alpha=alpha,
            beta=beta if p.accumulate else 0.0,
            workspace=memory.workspace.address,
            stream=self._backend.device.stream,
            bias=memory.weights[0].bias.address,
            residual=residual.address + GUARD_BYTES if p.residual else 0,
            scale_a=scale_a,
            scale_b=scale_b,
            scale_c=scale_c,
            zero_points=memory.weights[0].addresses(copy)[2],
        )
        if not p.experts:
            return call
        down, scales, zero_points = memory.weights[1].addresses(copy)
        return call._replace(
            expert_ids=memory.routings.ids(routing, p.n, launch),
            expert_weights=memory.routings.weights.address,
            down=down,
            down_bias=memory.weights[1].bias.address,
            down_scales=scales,
            down_zero_points=zero_points,
        )
