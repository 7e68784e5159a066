"""The plans that a child is running, in memory that its parent can read after it has died.

A sweep makes thousands of entries a second, so writing one takes no system call.
"""

import mmap
import pickle
import struct
import time
from collections.abc import Mapping, Sequence
from typing import Self

from tuner.core.errors import PlanError
from tuner.core.plans.plan import Lt, Plan, Steps

SIZE = 16 << 20
# A plan has hung once it takes this long, and so many times what an H100 at its limits would. A
# small card's fp64 is several hundred times slower than that.
PATIENCE_S, SLOWEST = 20.0, 2000
# With no plan running. The reference product of a huge problem takes minutes.
IDLE_PATIENCE_S = 1800.0

_HEAD = struct.Struct("dq")  # the deadline, and the length of the pickled plans


def kin_of(plan: Plan) -> str:
    """Plans that are likely to share a fault."""
    if isinstance(plan, Steps):
        return plan.family
    return f"algo {plan.algo}" if isinstance(plan, Lt) else plan.kind


def ban_on(plan: Plan, banned: Mapping[Plan | str, str]) -> str | None:
    return banned.get(plan) or banned.get(kin_of(plan))


class Journal:
    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)
        self.banned: Mapping[Plan | str, str] = {}  # plans and their kin, with the reason
        self.patience_s = PATIENCE_S
        self._plans: Sequence[Plan] = ()
        self._length = 0

    def running(self, plans: Sequence[Plan], nominal_us: float) -> Self:
        """Refuses a banned plan."""
        for plan in plans if self.banned else ():
            if reason := ban_on(plan, self.banned):
                raise PlanError(reason)
        if plans != self._plans:  # most entries name what the last did
            entry = pickle.dumps(plans)
            self._memory[_HEAD.size : _HEAD.size + len(entry)] = entry
            self._plans, self._length = plans, len(entry)
        self._mark(self.patience_s + SLOWEST * nominal_us / 1e6, self._length)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After any error but a refusal the entry stays, for the parent to read."""
        if kind in (None, PlanError):
            self.clear()

    def clear(self) -> None:
        self._mark(IDLE_PATIENCE_S, 0)

    def is_overdue(self) -> bool:
        # Two looks, since one may catch an entry half written.
        return all(time.monotonic() > _HEAD.unpack_from(self._memory)[0] for _ in range(2))

    def suspects(self) -> list[Plan]:
        length = _HEAD.unpack_from(self._memory)[1]
        entry = self._memory[_HEAD.size : _HEAD.size + length]
        return [*dict.fromkeys(pickle.loads(entry))] if length else []

    def _mark(self, patience_s: float, length: int) -> None:
        self._memory[: _HEAD.size] = _HEAD.pack(time.monotonic() + patience_s, length)
