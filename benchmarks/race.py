"""Checks several ways to run a layer, and times them by turns. One that fails is left out."""

import traceback
from pathlib import Path
from statistics import median

import torch

ROUNDS, REPLAY_US = 15, 1500


class Race:
    def __init__(self, compile_only):
        self.compile_only, self.not_installed = compile_only, set()
        self.stream = torch.cuda.Stream()

    def attempt(self, where, who, work, *arguments):
        """Returns None if the work fails, and says why. A missing package is named only once."""
        if who in self.not_installed:
            return None
        try:
            return work(*arguments)
        except ImportError as error:
            self.not_installed.add(who)
            print(f"{who} is left out: {error}", flush=True)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            print(f"{where}: {who} is missing: {error!r} at {place}", flush=True)
        return None

    def times(self, where, entrants, launches, right, most_error):
        """Returns the microseconds that a call takes, for each entrant that ran.

        An entrant is a list of calls, which the launches take in turn. Its last must give `right`
        within `most_error(who)`, as a share of the norm, unless that is None.
        """
        # All run before any is captured, since vLLM frees its shared workspace when that grows.
        sound = {
            who: calls
            for who, calls in entrants.items()
            if calls and self.attempt(where, who, _check, calls[-1], right, most_error(who))
        }
        if self.compile_only:
            print(f"{where}: ran {', '.join(sound) or 'nothing'}", flush=True)
            return {}
        graphs = {
            who: graph
            for who, calls in sound.items()
            if (graph := self.attempt(where, who, _graph_of, calls, launches, self.stream))
        }
        torch.cuda.synchronize()
        times = _replay_us([*graphs.values()])
        return {who: us / launches for who, us in zip(graphs, times, strict=True)}


def _check(call, right, most_error):
    y = call()
    torch.cuda.synchronize()
    if most_error is not None and not (error := (y - right).norm() / right.norm()) < most_error:
        raise ArithmeticError(f"it is off by {error:.1e} of the output's norm")
    return True


def _graph_of(calls, launches, stream):
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        calls[0]()  # Whatever a method keeps for each stream is made outside the graph.
        graph.capture_begin()
        try:
            for i in range(launches):
                calls[i % len(calls)]()
        finally:
            graph.capture_end()
    return graph


def _replay_us(graphs):
    """Returns the medians of replays that take turns, each after L2 has been cleared."""
    other, marks = torch.zeros(64 << 20, device="cuda"), []
    for graph in graphs * (3 + ROUNDS):
        marks.append([torch.cuda.Event(enable_timing=True) for _ in range(2)])
        other.sum()
        marks[-1][0].record()
        graph.replay()
        marks[-1][1].record()
    torch.cuda.synchronize()
    times = [1e3 * start.elapsed_time(stop) for start, stop in marks[3 * len(graphs) :]]
    return [median(times[i :: len(graphs)]) for i in range(len(graphs))]
