"""Prints a suite's times, and holds ours to each layer's fastest peer."""

from collections import defaultdict
from statistics import geometric_mean

OURS, READING = "gemm-tuner", "reading"
LABEL, CELL = 28, 12


def over_best(times):
    """Returns our speed over the fastest peer's. Reading the weights is no peer."""
    peers = [us for who, us in times.items() if who not in (OURS, READING)]
    return min(peers) / times[OURS] if peers and OURS in times else None


def over_reading(times):
    """Returns our time over that of reading the weights."""
    return times[OURS] / times[READING] if OURS in times and READING in times else None


class Scoreboard:
    def __init__(self, methods):
        self.methods, self.groups, self.ratios = [*methods], defaultdict(list), {}
        if OURS in methods:
            self.ratios["over best"] = over_best
            if READING in methods:
                self.ratios["over reading"] = over_reading
        _print("us a call", [*self.methods, *self.ratios])

    def add(self, name, tokens, times, groups):
        """Prints a layer's times, which later count towards the means of those groups."""
        for group in groups:
            self.groups[group, tokens].append(times)
        _print(f"{name} @{tokens}", self._cells([times]))

    def sum_up(self):
        print("geometric means, of what ran on every layer of a group")
        for (group, tokens), rows in sorted(self.groups.items()):
            note = f"  of {len(rows)}"
            if all(gains := [over_best(x) for x in rows]):
                note += f", at least {min(gains):.3f}x"
            _print(f"{group} @{tokens}", self._cells(rows), note)
        if OURS in self.methods and any(OURS not in x for y in self.groups.values() for x in y):
            raise SystemExit(f"{OURS} itself is missing above")

    def _cells(self, rows):
        times = [_mean([x.get(who) for x in rows], "{:.2f}") for who in self.methods]
        return times + [_mean([*map(ratio, rows)], "{:.3f}x") for ratio in self.ratios.values()]


def _mean(values, form):
    return form.format(geometric_mean(values)) if all(values) else "-"


def _print(label, cells, note=""):
    print(f"{label:{LABEL}}", " ".join(f"{x:>{CELL}}" for x in cells) + note, flush=True)
