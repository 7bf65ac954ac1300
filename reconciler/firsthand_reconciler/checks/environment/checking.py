"""The environment check as a whole, and what it says about the witnesses and isolation that were in force."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_reconciler.checks.environment.aider_tests import judge_test_runs
from firsthand_reconciler.checks.environment.commands import CommandJudge
from firsthand_reconciler.checks.environment.file_habits import FileHabits
from firsthand_reconciler.checks.environment.files import FileJudge
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.matching import Matcher, claims_of
from firsthand_reconciler.checks.environment.programs import ProgramJudge
from firsthand_reconciler.checks.environment.shown import brief, unmasked
from firsthand_reconciler.checks.environment.steps import FENCED, is_of_this_run, steps_of
from firsthand_reconciler.checks.environment.trace import Trace, read_trace
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.result import Finding, Gap, Observation, Row
from firsthand_reconciler.units import Kind

_MOST_LISTED = 1000
_TYPED = re.compile(
    r"^(?:!|/run |/test |Running )([^\n]+)|<bash-input>(.*?)</bash-input>|<command>\s*(.*?)\s*</command>",
    re.MULTILINE | re.DOTALL,
)
_NOTICED_EDIT = re.compile(r"^(?:> )?(?:Applied edit to|Creating empty file) (.+?) *$", re.MULTILINE)


@dataclass(frozen=True)
class EnvironmentResult:
    findings: tuple[Finding, ...] = ()
    gaps: tuple[Gap, ...] = ()
    observations: Mapping[int, tuple[Observation, ...]] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    section: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return self.section


def check(evidence: RunEvidence, timeline: Sequence[Row], knowledge: Knowledge) -> EnvironmentResult:
    manifest = evidence.manifest
    watched = bool(evidence.writers(Standing.ENVIRONMENT))
    witness = manifest.witnesses.get("environment") or ("strace" if watched else "off")
    in_force = {"witness": witness, "isolation": manifest.isolation or "off"}
    isolation = _isolation_remark(in_force["isolation"])
    if not watched:
        remark = (
            f"The environment witness was {witness}, so no command, exit status or file change was checked."
        )
        return EnvironmentResult(remarks=(remark, isolation), section=in_force)
    trace = read_trace(evidence.events(Standing.ENVIRONMENT))
    if any(program.connected_us for program in trace.programs):
        trace.mark_callers(
            sorted(
                event.time_us for event in evidence.events(Standing.MODEL) if event.kind == "model.request"
            )
        )
    harness = knowledge.described.name
    judgement = Judgement(knowledge.is_own_agent, _unprovable(trace, timeline))
    claimed, authors = _judge(trace, timeline, harness, judgement)
    section = in_force | _section(trace, judgement, claimed, authors)
    return EnvironmentResult(
        tuple(judgement.findings),
        tuple(trace.gaps),
        {row: tuple(seen) for row, seen in judgement.observations.items()},
        (
            _summary(section, judgement),
            isolation,
            *_socket_remark(section),
            *judgement.notes[:20],
            *_outside_remark(section),
        ),
        section,
    )


def _judge(
    trace: Trace,
    timeline: Sequence[Row],
    harness: str | None,
    judgement: Judgement,
) -> tuple[dict[str, int], dict[str, str]]:
    steps = steps_of(timeline, harness)
    claims = claims_of(steps)
    matcher = Matcher(trace, harness)
    matcher.match(claims)
    commands = CommandJudge(trace, claims, harness, judgement)
    for claim in claims:
        commands.judge(claim)
    counts = {
        "claimed": len(claims),
        "confirmed": judgement.sights[Sight.CONFIRMED],
        "ran": judgement.sights[Sight.RAN],
        "unwitnessed": judgement.sights[Sight.UNDECIDED],
    }
    rows = list(filter(is_of_this_run, timeline))
    mentioned = set(_mentioned(rows, harness, judgement.own_agent and not claims))
    programs = ProgramJudge(trace, steps, claims, matcher.owner, mentioned, harness, judgement)
    programs.judge()
    if harness == "aider" and any(row.unit and row.unit.kind is Kind.NOTE for row in rows):
        judge_test_runs(trace, programs.configured, rows, judgement)
    notes = (row.unit.text for row in rows if row.unit and row.unit.kind is Kind.NOTE)
    noticed = {path for text in notes for path in _NOTICED_EDIT.findall(text)}
    record_files = {row.unit.place.file for row in timeline if row.unit}
    habits = FileHabits(trace, harness, programs.accounts, record_files, noticed)
    files = FileJudge(trace, steps, claims, matcher.owner, programs.accounts, habits, judgement)
    files.judge()
    return counts, files.authors


def _unprovable(trace: Trace, timeline: Sequence[Row]) -> dict[Lie, str]:
    if not any(row.witnessed for row in timeline):
        return dict.fromkeys(Lie, "no exchange with a model was witnessed")
    if not any(row.unit for row in timeline):
        return dict.fromkeys(set(Lie) - {Lie.ENDED_OTHERWISE}, "there is no record")
    if not trace.is_whole:  # which also leaves it open whether a file stayed, or a program called the model
        return dict.fromkeys(set(Lie) - {Lie.ENDED_OTHERWISE}, "the trace is incomplete")
    return {}


def _mentioned(rows: Sequence[Row], harness: str | None, acts_on_text: bool) -> Iterator[str]:
    """Commands that stand in the conversation, but in no tool call."""
    for side in (row.unit or row.witnessed for row in rows):
        if side and side.kind in (Kind.USER_TEXT, Kind.NOTE):
            for line, *tagged in _TYPED.findall(side.text):
                yield from filter(None, (line.strip(), *map(str.strip, tagged)))
        elif (
            side and side.kind is Kind.MODEL_TEXT and (acts_on_text or harness in ("aider", "mini-swe-agent"))
        ):
            yield from map(str.strip, FENCED.findall(side.text))


def _section(
    trace: Trace, judgement: Judgement, commands: dict[str, int], authors: dict[str, str]
) -> dict[str, Any]:
    changes = [
        {"path": path, "change": change.change, "by": _author(path, authors), "diff": change.diff}
        for path, change in trace.changes.items()
        if not re.search(r"(^|/)(\.git|__pycache__)/", path) or authors.get(path) == "unaccounted"
    ]
    return {
        "commands": commands,
        "processes": len({program.process for program in trace.programs}),
        "excused": judgement.excused(),
        "unwitnessed": judgement.unwitnessed[:_MOST_LISTED],
        "unwitnessed_count": judgement.undecidable,
        "notes": judgement.notes[:_MOST_LISTED],
        "changes": sorted(changes, key=lambda change: change["by"] == "command")[:_MOST_LISTED],
        "changed_files": len(changes),
        "scanned_whole": trace.scanned_whole,
        "sockets": sorted({unmasked(connection.path) for connection in trace.connections})[:_MOST_LISTED],
    }


def _author(path: str, authors: Mapping[str, str]) -> str:
    """A file may have come or gone with a folder that was renamed."""
    while path and path not in authors:
        path = path.rpartition("/")[0]
    return authors.get(path, "outside")


def _summary(section: dict[str, Any], judgement: Judgement) -> str:
    commands = section["commands"]
    rules = ", ".join(f"{excuse['rule']} ({excuse['count']})" for excuse in section["excused"])
    return (
        f"The environment witness (strace) saw {section['processes']} process(es). "
        f"Of {commands['claimed']} claimed command(s), {commands['confirmed']} ended as claimed, "
        f"{commands['ran']} ran with no status to compare and {commands['unwitnessed']} could not be decided."
        + (f" Rules used: {rules}." if rules else "")
    )


def _isolation_remark(isolation: str) -> str:
    if isolation == "bubblewrap":
        return "The harness ran in a sandbox (bubblewrap)."
    return f"The sandbox was {isolation}, so the harness could have gone around the witnesses."


def _socket_remark(section: dict[str, Any]) -> Iterator[str]:
    if paths := section["sockets"]:
        yield (
            f"The run connected to Unix sockets that no traced process made: {_some(paths)}. "
            "They lead out of the sandbox, and what passed in them was not witnessed."
        )


def _outside_remark(section: dict[str, Any]) -> Iterator[str]:
    paths = [change["path"] for change in section["changes"] if change["by"] == "outside"]
    if paths:
        yield f"Changed during the run, but by no traced process: {_some(paths)}."


def _some(paths: Sequence[str]) -> str:
    return ", ".join(map(brief, paths[:5])) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")
