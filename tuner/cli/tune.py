"""`gemm-tuner tune`."""

import signal
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from typing import Annotated

import typer

from tuner.cli.common.configs import load_models, select
from tuner.cli.common.console import Progress, plural, roughly, say
from tuner.cli.common.gpus import open_workers
from tuner.cli.common.notes import announce, say_if_withdrawn
from tuner.cli.common.options import GENERATED, Configs, Cublas, LibraryOnly, Only, Out
from tuner.cli.common.outcomes import print_outcomes
from tuner.cli.prune import drop_unused
from tuner.cli.render import refuse_library_only, write_files
from tuner.core.errors import InputError, TunerError
from tuner.core.files import require_writable
from tuner.core.model import Call, Model
from tuner.core.results.coverage import Coverage
from tuner.core.results.result import Effort, Key, library_results
from tuner.core.target import Target
from tuner.render.owners import refuse_if_taken
from tuner.results.store import Store
from tuner.results.target_folder import Knowledge
from tuner.runtime.invariance import unmet_request
from tuner.tuning.agenda import Agenda, TuneOptions
from tuner.tuning.duration import rough_seconds
from tuner.tuning.families import families_lacking
from tuner.tuning.job import Answer, Job
from tuner.tuning.tally import Tally
from tuner.workers.saver import Saver
from tuner.workers.schedule import run_jobs
from tuner.workers.worker import Identity, Worker


def run(
    configs: Configs,
    out: Out = GENERATED,
    effort: Annotated[
        Effort | None,
        typer.Option(help="How far to search; normal if not given. Redoes results of less effort."),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="A time limit for each problem or range."),
    ] = None,
    retune: Annotated[
        bool, typer.Option("--retune", help="Measure again. A stored winner stays unless beaten.")
    ] = False,
    only: Only = None,
    library_only: LibraryOnly = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Then drop the results that no config uses.")
    ] = False,
    device: Annotated[
        str | None,
        typer.Option(metavar="GPUS", help="An index, a list such as 0,2, or all; default 0."),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Use a Ray cluster's GPUs: HOST:PORT, auto or local."),
    ] = None,
    cublas: Cublas = None,
) -> None:
    if budget is not None and not budget > 0:
        raise InputError("--budget must be a positive number of seconds")
    models, store = load_models(configs), Store(out)
    chosen = select(models, only or [])
    store.load_all()  # a damaged file should stop the run now, not after the measuring
    for model in models:
        refuse_if_taken(model, out)
        refuse_library_only(model, library_only)
        if reason := unmet_request(model.conditions.batch_invariant):
            say(f"warning: {model.name}: {reason}")

    tuning = _Run(models, chosen, TuneOptions(effort, budget, retune, library_only), cublas, store)
    unstarted, tallies = tuning.measure(open_workers(device, ray, cublas)), tuning.tallies
    while tuning.has_new_gaps():
        say("a plan was found wrong, so the other counts that it had won are measured again")
        tuning.options = replace(tuning.options, retune=False)
        tuning.measure(open_workers(device, ray, cublas))

    for target, tally in sorted(tallies.items()):
        if len(tallies) > 1:
            print(f"\n{target}")
        _summarise(chosen, tally, store.read(target), library_only)
    troubles = [f"{name} did not start: {error}" for name, error in unstarted.items()]
    if failed := sum(len(tally.failed) for tally in tallies.values()):
        troubles.append(f"{plural(failed, 'problem')} could not be tuned")
    # What is tuned is rendered, whatever else is missing.
    write_files(models, store, library_only, allow_untuned=True)
    if prune and troubles:
        troubles.append("so nothing was pruned")
    elif prune:
        drop_unused(store, models, keep=tallies.keys())
    if troubles:
        raise TunerError("; ".join(troubles))


@dataclass
class _Run:
    """The scheduler's client. It saves each result as it comes, so that a stopped run resumes."""

    models: list[Model]
    chosen: dict[Key, list[Call]]
    options: TuneOptions
    cublas: str | None
    store: Store
    tallies: dict[Target, Tally] = field(default_factory=dict)

    def measure(self, gpus: AbstractContextManager[list[Worker]]) -> dict[str, TunerError]:
        """Returns the workers that never started."""
        self._saver = saver = Saver(self.store)
        self._shared: set[str] = set()
        try:
            with gpus as self._workers, closing(saver), Progress() as self._progress:
                # A build system's way to cancel is as good as Ctrl-C.
                signal.signal(signal.SIGTERM, signal.default_int_handler)
                return run_jobs(self._workers, self)
        except KeyboardInterrupt:
            saved, unsaved = "what was finished is saved", "the last results may be unsaved"
            what = saved if saver.is_done else unsaved
            say(f"stopped; {what}, and the same command goes on from there")
            raise
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def has_new_gaps(self) -> bool:
        shaken = ((target, tally) for target, tally in self.tallies.items() if tally.found)
        gaps = [tally.has_new_gaps(self.chosen, self.store.load(x)) for x, tally in shaken]
        return any(gaps)

    def jobs_for(self, identity: Identity) -> list[Job]:
        target = identity.target
        announce(target, identity.library, self.cublas)
        for model in self.models:
            if not model.is_for(target):
                say(f"warning: {model.targets_place}: {target.name} is not among them")
        known = self.store.read(target)
        tally = self.tallies.setdefault(target, Tally(known, identity.architecture))
        agenda = Agenda(known, self.options, identity.architecture)
        open_ = {key: calls for key, calls in self.chosen.items() if key not in tally.failed}
        if jobs := agenda.jobs(self.models, open_):  # before the measuring, not after it
            require_writable(self.store.out)
            require_writable(self.store.folder)
            self._forecast(jobs, len(agenda.touched), identity.architecture)
            if identity.architecture and not self.options.library_only:
                for x in families_lacking([job.key for job in jobs], identity.architecture):
                    say(f"note: {target.architecture} has no {x.name} plans; they need {x.needs}")
        tally.touched |= agenda.touched
        self._progress.total += len(jobs)
        return jobs

    def _forecast(self, jobs: list[Job], touched: int, architecture: int) -> None:
        each, gpus = [rough_seconds(job, architecture) for job in jobs], len(self._workers)
        time = roughly(max(sum(each) / gpus, *each))
        if gpus > 1:
            time += f" if all {gpus} GPUs are of this kind"
        say(f"{plural(touched, 'problem')} to measure, which takes roughly {time}")

    def started(self, worker: str, job: Job) -> None:
        self._progress.begin(f"{job.label}, on {worker}")

    def finished(self, worker: str, target: Target, job: Job, answer: Answer) -> None:
        self._saver.add(target, self.tallies[target].add_answer(job, answer))
        self._progress.end()
        if answer.shared and worker not in self._shared:
            self._shared.add(worker)
            say(f"warning: another process is using the GPU of {worker}, which may skew its times")

    def failed(self, target: Target, job: Job, error: TunerError) -> None:
        say(f"error: {job.label} could not be tuned on {target.name}: {error}")
        if (news := self.tallies[target].add_failure(job, error)).faults:
            self._saver.add(target, news)
        self._progress.end()

    def lost(self, worker: str, reason: str) -> None:
        say(f"warning: {worker} was lost: {reason}")


def _summarise(
    chosen: dict[Key, list[Call]], tally: Tally, known: Knowledge, library_only: bool
) -> None:
    before, after = tally.before.results, known.results
    say_if_withdrawn(tally.before, known)
    if library_only:
        before, after = library_results(before), library_results(after)
    served = Coverage(after).served(chosen)
    if not library_only and (dated := sum(map(tally.is_dated, served.values()))):
        say(f"note: newer templates might do better on {plural(dated, 'problem')}; use --retune")
    print_outcomes({key: chosen[key] for key in served}, Coverage(before), served)
    measured = plural(len((tally.touched - tally.failed) & served.keys()), "problem")
    say(f"measured {measured}; {len(chosen) - len(tally.touched)} already had results")
