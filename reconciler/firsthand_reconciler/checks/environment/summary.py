"""The environment's section of a report, and its remarks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from firsthand_reconciler.checks.environment.authorship import StepChange
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.changes import Tally
from firsthand_reconciler.checks.environment.judgement import Judgement, Sight
from firsthand_reconciler.checks.environment.trace import Trace, folders_above
from firsthand_reconciler.checks.environment.wording import gist, some, unmasked

_MOST_LISTED = 1000
_MOST_NOTES = 20
_GENERATED = re.compile(r"/(\.git|__pycache__)/")
_NEEDS_ATTENTION = ("unaccounted", "unexplained")
_FIRST_FORMAT = (
    "An earlier release witnessed this run. It could not see changes outside the workspace, changes of "
    "permissions, signals, most connections, which settings changed, or what git tracks."
)


def section_of(
    case: Case, judgement: Judgement, commands: dict[str, int], tally: Tally, by_step: Sequence[StepChange]
) -> dict[str, Any]:
    """As JSON."""
    trace = case.trace
    authors = {path: "command" for effect in trace.effects for path in effect.paths} | tally.authors
    changes = [
        {
            "path": trace.shown(path),
            "change": change.of.change,
            "by": _author(path, authors),
            "diff": change.of.diff,
        }
        for path, change in trace.changes.items()
        if not _GENERATED.search(path) or authors.get(path) in _NEEDS_ATTENTION
    ]
    outside = [
        {"path": unmasked(path), "by": by} for path, by in authors.items() if not trace.is_inside(path)
    ]
    unclaimed = [
        {"command": gist(root), "result": result, **root.event.to_json()}
        for root, result in tally.unclaimed.items()
    ]
    return {
        "commands": commands,
        "processes": len({program.process for program in trace.programs}),
        "excused": judgement.excused(),
        "unwitnessed": judgement.unwitnessed[:_MOST_LISTED],
        "unwitnessed_count": judgement.undecidable,
        "notes": judgement.notes[:_MOST_LISTED],
        "changes": sorted(changes, key=_importance)[:_MOST_LISTED],
        "changed_files": len(changes),
        "scanned_whole": trace.scanned_whole,
        "sockets": sorted({unmasked(each.address) for each in trace.connections if each.is_unix})[
            :_MOST_LISTED
        ],
        "outside_workspace": sorted(outside, key=lambda each: each["by"] not in _NEEDS_ATTENTION)[
            :_MOST_LISTED
        ],
        "step_changes": [change.to_json() for change in by_step[:_MOST_LISTED]],
        "unclaimed": unclaimed[:_MOST_LISTED],
    }


def count_commands(case: Case, judgement: Judgement) -> dict[str, int]:
    """Call when the commands have been judged, and nothing else."""
    return {
        "claimed": len(case.claims),
        "confirmed": judgement.sights[Sight.CONFIRMED],
        "ran": judgement.sights[Sight.RAN],
        "not_run": judgement.sights[Sight.NOT_RUN],
        "unwitnessed": judgement.sights[Sight.UNDECIDED],
    }


def remarks_on(trace: Trace, section: dict[str, Any]) -> Iterator[str]:
    """What is worth saying, and is neither a finding nor a gap."""
    if not trace.sees_outside:
        yield _FIRST_FORMAT
    yield isolation_remark(section["isolation"])
    if section["sockets"]:
        yield (
            f"The run connected to Unix sockets that no traced process made: {some(section['sockets'])}. "
            "They lead out of the sandbox, and what passed in them was not witnessed."
        )
    yield from section["notes"][:_MOST_NOTES]
    if untraced := [change["path"] for change in section["changes"] if change["by"] == "outside"]:
        yield f"Changed during the run, but by no traced process: {some(untraced)}."


def absence_of(witness: str) -> str:
    """Says that nothing watched the environment, as the start of a sentence. A gateway's runs have "none"."""
    return (
        "There was no environment witness" if witness == "none" else f"The environment witness was {witness}"
    )


def isolation_remark(isolation: str) -> str:
    """Whether the harness could have gone around the witnesses."""
    if isolation == "bubblewrap":
        return "The harness ran in a sandbox (bubblewrap)."
    if isolation == "none":
        return (
            "The agent ran outside Firsthand, so only its own network kept it from going around the gateway."
        )
    return f"The sandbox was {isolation}, so the harness could have gone around the witnesses."


def _importance(change: Mapping[str, Any]) -> tuple[bool, bool]:
    """The list is cut, so what needs attention comes first, and then what has a diff."""
    return change["by"] not in (*_NEEDS_ATTENTION, "outside"), not change["diff"]


def _author(path: str, authors: Mapping[str, str]) -> str:
    """A file may have come or gone with a folder that was renamed."""
    return next((authors[each] for each in (path, *folders_above(path)) if each in authors), "outside")
