"""What git knows of an output folder."""

import os
import re
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tuner.core.errors import InputError
from tuner.results.entries import FAULTS

# Few branches live longer than this.
_LATELY = "30 days ago"
_CHANGE = re.compile(r":\d+ \d+ (\w+) (\w+) M\0([^\0]+)\0")  # the old id, the new, and the path

Tree = dict[str, str]  # the id of each file's contents, by its path from the folder


class Sides(NamedTuple):
    """The folder before two branches parted, on each of them, and as if nothing had been pruned."""

    base: Tree
    ours: Tree
    theirs: Tree
    unpruned: Tree


def run(folder: Path, *words: str, given: bytes = b"") -> bytes:
    command = ["git", "--literal-pathspecs", "-C", str(folder), *words]
    try:
        done = subprocess.run(command, input=given, capture_output=True)
    except OSError as error:
        raise InputError(f"cannot run git: {error.strerror}") from error
    if done.returncode:
        raise InputError(f"git {words[0]}: {os.fsdecode(done.stderr).strip()}")
    return done.stdout


def _records(folder: Path, command: str, *words: str) -> list[str]:
    return [x for x in os.fsdecode(run(folder, command, "-z", *words)).split("\0") if x]


def commit_named(folder: Path, revision: str) -> str | None:
    with suppress(InputError):
        words = "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        return run(folder, *words).decode().strip()
    return None


def tree_at(folder: Path, commit: str) -> Tree:
    rows = (x.split("\t", 1) for x in _records(folder, "ls-tree", "-r", commit))
    return {path: facts.split()[2] for facts, path in rows}


def export(folder: Path, tree: Mapping[str, str], to: Path) -> None:
    """Writes a tree's files into another folder."""
    ids = "".join(f"{x}\n" for x in tree.values())
    stream, start = run(folder, "cat-file", "--batch", given=ids.encode()), 0
    for name in tree:
        body = stream.index(b"\n", start) + 1
        end = body + int(stream[start:body].split()[2])
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        (to / name).write_bytes(stream[body:end])
        start = end + 1


def changed_lately(folder: Path) -> set[Path]:
    """Returns the files that another branch may still have as they were. Without git, none."""
    names = "--name-only", "--relative", "--no-renames"
    try:
        uncommitted = _records(folder, "diff", *names, "HEAD", "--", ".")
        recent = _records(folder, "log", *names, "--format=", f"--since={_LATELY}", "--", ".")
    except InputError:
        return set()
    return {folder / x.strip("\n") for x in (*uncommitted, *recent)}


def _index(folder: Path) -> list[Tree]:
    """Returns the index: what has merged, and then the base's, our and their side of the rest."""
    stages: list[Tree] = [{}, {}, {}, {}]
    for facts, path in (x.split("\t", 1) for x in _records(folder, "ls-files", "--stage")):
        _, contents, stage = facts.split()
        stages[int(stage)][path] = contents
    return stages


def conflicts(folder: Path) -> list[str]:
    return sorted({path for stage in _index(folder)[1:] for path in stage})


def uncommitted(folder: Path) -> set[str]:
    """Returns the files that have been written since they were staged, and are in no conflict."""
    changed = _records(folder, "ls-files", "--modified", "--others", "--exclude-standard")
    return {x for x in {*changed} - {*conflicts(folder)} if (folder / x).is_file()}


def stage(folder: Path, names: Collection[str]) -> None:
    """Stages these files and folders as they are now, even if that is deleted."""
    changed = _records(
        folder, "ls-files", "--cached", "--others", "--exclude-standard", "--", *names
    )
    paths = os.fsencode("".join(f"{x}\0" for x in dict.fromkeys(changed)))
    run(folder, "update-index", "--add", "--remove", "-z", "--stdin", given=paths)


def sides(folder: Path) -> Sides | None:
    """Returns those of the merge that is under way, or else of the one that was just committed.

    A rebase or a squash that went cleanly leaves no sides, but its history has what was pruned.
    """
    staged, *stages = _index(folder)
    head = tree_at(folder, "HEAD")
    empty = run(folder, "hash-object", "--stdin").decode().strip()
    if commits := _commits_under_way(folder):
        trees = [tree_at(folder, x) if x else {} for x in commits]
    elif any(stages):  # a stash or a squash names no commit
        trees = [staged | x for x in stages]
    elif theirs := commit_named(folder, "HEAD^2"):
        trees = [tree_at(folder, x) if x else {} for x in _merging(folder, "HEAD^1", theirs)]
    elif empty in staged.values():
        trees = [staged] * 3
    else:
        return None
    # What no side has was staged since, unless it is git's mixture of a format 2 TARGET.json.
    since = {
        path: contents
        for path, contents in staged.items()
        if all(x.get(path) != contents for x in trees)
        and (path.count("/") > 1 or path not in trees[1])
    }
    # A side's results may need a kernel that the other side brought, or has deleted.
    kernels = {x: y for x, y in (head | staged).items() if x.endswith((".cu", ".cuh"))}
    base, ours, other = (kernels | x for x in trees)
    return Sides(base, ours | since, other, _refilled(folder, head, empty))


def _commits_under_way(folder: Path) -> tuple[str | None, ...]:
    """Returns the base, ours and theirs, if git is in the middle of applying a commit."""
    if theirs := commit_named(folder, "MERGE_HEAD"):
        return _merging(folder, "HEAD", theirs)
    # REBASE_HEAD may outlive its rebase.
    state = Path(os.fsdecode(run(folder, "rev-parse", "--absolute-git-dir")).rstrip("\n"))
    is_rebasing = any(state.glob("rebase-*"))
    for name in ("CHERRY_PICK_HEAD", "REBASE_HEAD") if is_rebasing else ("CHERRY_PICK_HEAD",):
        if picked := commit_named(folder, name):
            return commit_named(folder, f"{picked}^"), "HEAD", picked
    if undone := commit_named(folder, "REVERT_HEAD"):
        return undone, "HEAD", commit_named(folder, f"{undone}^")
    return ()


def _merging(folder: Path, ours: str, theirs: str) -> tuple[str | None, ...]:
    with suppress(InputError):  # the two may share no history
        return run(folder, "merge-base", ours, theirs).decode().strip(), ours, theirs
    return None, ours, theirs


def _refilled(folder: Path, head: Tree, empty: str) -> Tree:
    """Gives each emptied result what it last held."""
    changes = "--raw", "--no-abbrev", "--no-renames", "--relative", "--full-history", "-m"
    log = os.fsdecode(run(folder, "log", "-z", "--format=", *changes, "--", "results"))
    tree = dict(head)
    for old, new, path in _CHANGE.findall(log):
        if tree.get(path) == new == empty and Path(path).parent.name != FAULTS:
            tree[path] = old
    return tree
