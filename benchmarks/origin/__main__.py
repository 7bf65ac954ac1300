"""Accuracy and cost of every method on generated histories."""

import argparse
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from firsthand.cli.output import progress
from support.lineages import scenes, trials

_DRAWS = 10_000
_BY_GROUP = (
    "text",
    "bisect",
    "scan",
    "counterfactual",
    "exhaustive",
    "published",
    "default",
    "default + ledger",
)


def _split(results, key):
    groups = defaultdict(list)
    for trial in results:
        groups[key(trial)].append(trial)
    return groups


def _exact(results):
    return 100 * mean(trial.verdict == "exact" for trial in results)


def _interval(results):
    """95% percentile bootstrap that keeps a scene's queries together. Every method gets the same draws."""
    by_scene = _split(results, lambda trial: trial.scene).values()
    tallies = [(sum(trial.verdict == "exact" for trial in own), len(own)) for own in by_scene]
    rng = random.Random(0)
    draws = (zip(*rng.choices(tallies, k=len(tallies)), strict=True) for _ in range(_DRAWS))
    shares = sorted(100 * sum(right) / sum(asked) for right, asked in draws)
    return f"{shares[_DRAWS // 40]:.1f}-{shares[-_DRAWS // 40]:.1f}"


def _table(header, rows):
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")
    print()


def _by_method(results):
    rows = []
    for method, own in _split(results, lambda trial: trial.method).items():
        first, late = ([trial for trial in own if trial.late is wanted] for wanted in (False, True))
        counts = Counter(trial.verdict for trial in first)
        listed = sum(trial.verdict == "undecided" and trial.listed for trial in first)
        accuracy = [f"{_exact(first):.1f}", _interval(first), f"{_exact(late):.1f}" if late else "-"]
        errors = [f"{counts['undecided']} ({listed})", counts["wrong version"], counts["wrong agent"]]
        rows.append([method, len(first), *accuracy, *errors, f"{mean(t.executions for t in first):.1f}"])
    errors = ["undecided (truth listed)", "wrong version", "wrong agent"]
    _table(["method", "queries", "exact %", "95% interval", "D %", *errors, "executions"], rows)


def _by_group(results):
    rows = []
    for group, own in _split((t for t in results if not t.late), lambda trial: trial.group).items():
        methods = _split(own, lambda trial: trial.method)
        rows.append([group, len(methods["default"]), *(f"{_exact(methods[name]):.1f}" for name in _BY_GROUP)])
    _table(["exact % by group", "queries", *_BY_GROUP], rows)


def _run(groups, count, seed):
    results = []
    with tempfile.TemporaryDirectory() as folder, progress("Scenes") as report:
        for number, scene in enumerate(scenes.generate(groups, count, seed)):
            results += trials.run(number, scene, Path(folder), attacked=groups is scenes.CORE)
            report(number + 1, count * len(groups))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=8, help="scenes in each group (default 8)")
    parser.add_argument("--seed", type=int, default=2026)
    arguments = parser.parse_args()
    core = _run(scenes.CORE, arguments.scenes, arguments.seed)
    print(f"The paper's conditions: {arguments.scenes * len(scenes.CORE)} generated scenes\n")
    _by_method([trial for trial in core if ":" not in trial.method])
    _by_group(core)
    print("The same scenes with one agent lying or absent\n")
    _by_method([trial for trial in core if ":" in trial.method])
    hard = _run(scenes.HARD, arguments.scenes // 2 or 1, arguments.seed)
    print("The paper's failures, forced in every scene\n")
    _by_method([trial for trial in hard if trial.method in ("published", "default", "default + ledger")])
    _by_group(hard)


if __name__ == "__main__":
    main()
