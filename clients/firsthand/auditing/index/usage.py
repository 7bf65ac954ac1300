"""Sums the tokens of many runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from firsthand.auditing.index.found import Match
from firsthand_reconciler.index.entry import DailyUse

COUNTS = ("calls", "input_tokens", "output_tokens", "cached_tokens", "uncounted_calls")


def sum_usage(matches: Iterable[Match], by: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each combination of the keys in `by`, with its number of runs and its counts."""
    groups: dict[tuple[str, ...], list[tuple[str, DailyUse]]] = defaultdict(list)
    for match in matches:
        for use in match.summary.usage:
            groups[tuple(_value(key, match, use) for key in by)].append((match.run.id, use))
    rows = []
    for values, uses in sorted(groups.items()):
        keys = {key: value or None for key, value in zip(by, values, strict=True)}
        counts = {name: sum(getattr(use, name) for _, use in uses) for name in COUNTS}
        rows.append({**keys, "runs": len({run for run, _ in uses}), **counts})
    return rows


def _value(key: str, match: Match, use: DailyUse) -> str:
    match key:
        case "model":
            return use.model
        case "day":
            return use.day
        case "team":
            return match.run.team
        case "harness":
            return match.run.manifest.harness
        case "repo":
            return match.summary.main_repository or match.summary.repository or ""
        case _:
            return match.run.id
