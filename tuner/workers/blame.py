"""What the crashes of one job have shown, and so which plans its next sweep must leave out."""

from collections import Counter
from dataclasses import dataclass, field, replace

from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, Classic, Plan, Solution, Steps
from tuner.core.results.faults import Fault
from tuner.core.results.result import Notice, Reject, Trouble
from tuner.core.tokens import Subject
from tuner.tuning.job import Answer
from tuner.workers.journal import ban_on, kin_of

MAX_CRASHES = 16  # on one job
MAX_AMONG_KIN = 4
# An index tells nothing of its kin, so they are a whole library. Two of those fit in one job.
MAX_IN_LIBRARY = MAX_CRASHES // 2 - 1


class CrashError(Exception):
    def __init__(self, reason: str, from_outside: bool = False) -> None:
        super().__init__(reason)
        self.from_outside = from_outside


@dataclass
class _Hunt:
    """Finds which of the plans that ran together crashed, by sweeping again with half of them."""

    reason: str
    everyone: list[Plan]
    suspects: list[Plan]

    @property
    def let_in(self) -> list[Plan]:
        return self.suspects[: (len(self.suspects) + 1) // 2]

    @property
    def held_out(self) -> list[Plan]:
        return self.suspects[len(self.let_in) :]


@dataclass
class Blame:
    banned: dict[Plan | str, str] = field(default_factory=dict)
    _pardons: Counter[tuple[Plan, ...]] = field(default_factory=Counter)
    _among_kin: Counter[str] = field(default_factory=Counter)
    _hunt: _Hunt | None = None

    @property
    def left_out(self) -> dict[Plan | str, str]:
        held = self._hunt.held_out if self._hunt else []
        return {**dict.fromkeys(held, "it is under suspicion"), **self.banned}

    def learn(self, crash: CrashError, running: list[Plan]) -> None:
        blamed = [plan for plan in running if plan != DEFAULT] or running
        if crash.from_outside or not blamed:
            self._pardons[tuple(blamed)] += 1
            if self._pardons[tuple(blamed)] == 1:
                return
            if not blamed:
                raise TunerError(f"{crash}, twice, with no plan running")
        hunt, self._hunt = self._hunt, None
        again = [plan for plan in hunt.let_in if plan in blamed] if hunt else []
        if len(again or blamed) == 1:
            self._convict((again or blamed)[0], str(crash))
        elif hunt and again:
            self._hunt = replace(hunt, suspects=again)
        else:
            self._hunt = _Hunt(str(crash), blamed, blamed)

    def accepts_a_finished_sweep(self) -> bool:
        """No sweep counts during a hunt. If the crash never comes back, no suspect may win."""
        if not (hunt := self._hunt):
            return True
        self._hunt = replace(hunt, suspects=hunt.held_out) if hunt.held_out else None
        if not self._hunt:
            reason = f"{hunt.reason}, among {len(hunt.everyone)} plans that ran together"
            self.banned |= dict.fromkeys(hunt.everyone, reason)
        return False

    def faults(self, subject: Subject) -> list[Fault]:
        return [
            Fault(subject, plan, _words(plan), why, crashed=True)
            for plan, why in self.banned.items()
            if not isinstance(plan, str) and plan != DEFAULT
        ]

    def recorded_in(self, answer: Answer) -> Answer:
        """A result lists only the first plans that its sweep rejected, and these must be there."""
        result, known = answer.result, {x.plan: x for x in answer.result.rejects}
        crashed = {
            plan: Reject(plan, known[plan].summary if plan in known else _words(plan), why, True)
            for plan, why in self.banned.items()
            if not isinstance(plan, str)
        }
        if not crashed:
            return answer
        first = next(iter(crashed.values()))
        others = f" (and {len(crashed) - 1} more)" if len(crashed) > 1 else ""
        warning = f"a plan was rejected after a crash{others}: {first.summary}: {first.reason}"
        # The sweep takes a banned plan for a wrong one.
        warnings = (x for x in result.warnings if not (x.plan and ban_on(x.plan, self.banned)))
        changed = replace(
            result,
            rejects=(*crashed.values(), *(x for x in result.rejects if x.plan not in crashed)),
            warnings=(*warnings, Notice(f"{warning}; --retune tries again", Trouble.CRASH)),
        )
        return answer._replace(result=changed)

    def _convict(self, plan: Plan, reason: str) -> None:
        self.banned[plan] = reason
        self._among_kin[kin := kin_of(plan)] += 1
        most = MAX_IN_LIBRARY if isinstance(plan, Classic | Solution) else MAX_AMONG_KIN
        if self._among_kin[kin] == most:
            self.banned[kin] = f"{most} other plans of its kind crashed"


def _words(plan: Plan) -> str:
    if isinstance(plan, Steps):
        return plan.summary
    return f"{plan.kind} {plan.algo}" if isinstance(plan, Classic | Solution) else kin_of(plan)
