"""`gemm-tuner tune`."""

import signal
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from tuner.cli import pruning, rendering
from tuner.cli.agenda import Agenda, Task, TuneOptions
from tuner.cli.console import Progress, plural, roughly, say
from tuner.cli.gpus import Gpus
from tuner.cli.models import announce, load_models, say_if_withdrawn, select
from tuner.cli.outcomes import report
from tuner.cli.saving import News, Saver
from tuner.core.errors import InputError, TunerError
from tuner.core.files import require_writable
from tuner.core.model import Call, Model
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Fault
from tuner.core.results.result import UNFINISHED, Key, RangeResult, Result, library_results
from tuner.core.target import Target
from tuner.core.tokens import as_range
from tuner.render.owners import refuse_if_taken
from tuner.results.store import Store
from tuner.results.target_folder import Knowledge
from tuner.tuning.challengers import families_for
from tuner.workers.job import Answer, Identity, Job, JobError
from tuner.workers.schedule import run_jobs


@dataclass
class _TargetTally:
    """One target's part in a run."""

    before: Knowledge
    architecture: int
    tasks: dict[Key, Task] = field(default_factory=dict)  # by the job's
    touched: set[Key] = field(default_factory=set)
    failed: set[Key] = field(default_factory=set)  # as the config has them
    found: set[Fault] = field(default_factory=set)


@dataclass
class _Run:
    """The scheduler's client. It saves each result as it comes, so that a stopped run resumes."""

    models: list[Model]
    chosen: dict[Key, list[Call]]
    request: TuneOptions
    cublas: str | None
    store: Store
    saver: Saver
    progress: Progress
    workers: int
    tallies: dict[Target, _TargetTally] = field(default_factory=dict)
    _shared: set[str] = field(default_factory=set)

    def jobs_for(self, identity: Identity) -> list[Job]:
        target = identity.target
        announce(target, identity.library, self.cublas)
        for model in self.models:
            if not model.is_for(target):
                say(f"warning: {model.targets_place}: {target.name} is not among them")
        known = self.store.read(target)
        tally = self.tallies.setdefault(target, _TargetTally(known, identity.architecture))
        agenda = Agenda(known, self.request, identity.architecture)
        open_ = {key: calls for key, calls in self.chosen.items() if key not in tally.failed}
        tasks = agenda.tasks(self.models, open_)
        jobs = [task.job for task in tasks]
        if jobs:  # before the measuring, not after it
            require_writable(self.store.out)
            require_writable(self.store.folder)
            self._forecast(jobs, len(agenda.touched), identity.architecture)
        tally.tasks = {x.job.key: x for x in tasks}
        tally.touched |= agenda.touched
        self.progress.total += len(jobs)
        return jobs

    def _forecast(self, jobs: list[Job], touched: int, architecture: int) -> None:
        each = [job.rough_seconds(architecture) for job in jobs]
        time = roughly(max(sum(each) / self.workers, *each))
        problems = plural(touched, "problem")
        shared = f" if all {self.workers} GPUs are of this kind" * (self.workers > 1)
        say(f"{problems} to measure, which takes roughly {time}{shared}")

    def started(self, worker: str, job: Job) -> None:
        self.progress.begin(f"{job.label}, on {worker}")

    def finished(self, worker: str, target: Target, job: Job, answer: Answer) -> None:
        tally, result = self.tallies[target], _credited(answer, job.stored)
        tally.found.update(answer.faults)
        # A retune has tried the plans that once crashed, and those that won are in the clear.
        pinned = {y.plan for x in result.outcomes for y in (x.winner, x.best_library)}
        crashes = (x for x in tally.before.faults.about(job.key[0]) if x.crashed)
        pardoned = (x for x in crashes if x.plan in pinned and x not in tally.found)
        self.saver.add(target, News((result,), answer.faults, (*pardoned,)))
        self.progress.end()
        if answer.shared and worker not in self._shared:
            self._shared.add(worker)
            say(f"warning: another process is using the GPU of {worker}, which may skew its times")

    def failed(self, target: Target, job: Job, error: TunerError) -> None:
        say(f"error: {job.label} could not be tuned on {target.name}: {error}")
        tally = self.tallies[target]
        if isinstance(error, JobError) and error.faults:
            tally.found.update(error.faults)
            self.saver.add(target, News(faults=error.faults))
        tally.failed.add(tally.tasks[job.key].wanted)
        self.progress.end()

    def lost(self, worker: str, reason: str) -> None:
        say(f"warning: {worker} was lost: {reason}")


def _credited(answer: Answer, stored: Result | RangeResult | None) -> Result | RangeResult:
    """The stored winners took part, so a lesser search loses none of a complete one."""
    result = answer.result
    if not stored or stored.cut_short:
        return result
    if {x.winner.plan for x in stored.outcomes} & {fault.plan for fault in answer.faults}:
        return result
    if result.cut_short:
        families = dict.fromkeys(result.families, UNFINISHED) | dict(stored.families)
        return replace(result, effort=stored.effort, cut_short=False, families=families)
    if stored.families == result.families and stored.effort.exceeds(result.effort):
        return replace(result, effort=stored.effort)
    return result


def run(paths: list[Path], out: Path, request: TuneOptions, gpus: Gpus) -> None:
    if request.budget is not None and not request.budget > 0:
        raise InputError("--budget must be a positive number of seconds")
    models = load_models(paths)
    chosen = select(models, request.only)
    store = Store(out)
    store.load_all()  # a damaged file should stop the run now, not after the measuring
    for model in models:
        refuse_if_taken(model, out)

    tallies: dict[Target, _TargetTally] = {}
    unstarted = _measure(models, chosen, request, gpus, store, tallies)
    while _has_new_gaps(chosen, store, tallies):
        say("a plan was found wrong, so the other counts that it had won are measured again")
        _measure(models, chosen, replace(request, retune=False), gpus, store, tallies)

    for target, tally in sorted(tallies.items()):
        if len(tallies) > 1:
            print(f"\n{target}")
        _summarise(chosen, tally, store.read(target), request.library_only)
    troubles = [f"{name} did not start: {error}" for name, error in unstarted.items()]
    if failed := sum(len(tally.failed) for tally in tallies.values()):
        troubles.append(f"{plural(failed, 'problem')} could not be tuned")
    # What is tuned is rendered, whatever else is missing.
    rendering.run(models, store, allow_untuned=True, library_only=request.library_only)
    if request.prune and troubles:
        troubles.append("so nothing was pruned")
    elif request.prune:
        pruning.run(store, models, keep=tallies.keys())
    if troubles:
        raise TunerError("; ".join(troubles))


def _measure(
    models: list[Model],
    chosen: dict[Key, list[Call]],
    request: TuneOptions,
    gpus: Gpus,
    store: Store,
    tallies: dict[Target, _TargetTally],
) -> dict[str, TunerError]:
    """Returns the workers that never started."""
    saver = Saver(store)
    try:
        with gpus.workers() as workers, closing(saver), Progress() as progress:
            # A build system's way to cancel is as good as Ctrl-C.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            parts = models, chosen, request, gpus.cublas, store, saver, progress, len(workers)
            return run_jobs(workers, _Run(*parts, tallies))
    except KeyboardInterrupt:
        what = "what was finished is saved" if saver.is_done else "the last results may be unsaved"
        say(f"stopped; {what}, and the same command goes on from there")
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _has_new_gaps(
    chosen: dict[Key, list[Call]], store: Store, tallies: dict[Target, _TargetTally]
) -> bool:
    """A plan that is found wrong at one count also loses the others that it had won."""
    gaps = False
    for target, tally in tallies.items():
        if tally.found:
            served = Coverage(store.load(target)).served(chosen)
            gaps |= bool(chosen.keys() - tally.failed - served.keys())
            tally.found.clear()
    return gaps


def _is_older(result: Result | RangeResult, architecture: int) -> bool:
    problem = as_range(result.key[0]).problem
    families = (x for x in families_for(result.key[0], architecture) if x.name in result.families)
    return any(result.families[x.name] not in (x.digest(problem), UNFINISHED) for x in families)


def _summarise(
    chosen: dict[Key, list[Call]], tally: _TargetTally, known: Knowledge, library_only: bool
) -> None:
    before, after = tally.before.results, known.results
    say_if_withdrawn(tally.before, known)
    if library_only:
        before, after = library_results(before), library_results(after)
    served = Coverage(after).served(chosen)
    older = sum(_is_older(result, tally.architecture) for result in served.values())
    if older and not library_only:
        say(f"note: newer templates might do better on {plural(older, 'problem')}; use --retune")
    report({key: chosen[key] for key in served}, Coverage(before), served)
    measured = plural(len((tally.touched - tally.failed) & served.keys()), "problem")
    say(f"measured {measured}; {len(chosen) - len(tally.touched)} already had results")
