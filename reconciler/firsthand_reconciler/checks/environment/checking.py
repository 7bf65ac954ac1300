"""The environment check as a whole: ancestry decides who owns a program, and effect decides the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from firsthand_proto.events import Standing
from firsthand_proto.statements import Manifest
from firsthand_reconciler.checks.environment.authorship import StepChange, step_changes
from firsthand_reconciler.checks.environment.case import Case, open_case
from firsthand_reconciler.checks.environment.changes import Tally, report_changes
from firsthand_reconciler.checks.environment.circumstances import CircumstanceJudge
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.commands import CommandJudge, status_of
from firsthand_reconciler.checks.environment.contacts import judge_connections, judge_signals
from firsthand_reconciler.checks.environment.destruction import Destruction, find_destruction
from firsthand_reconciler.checks.environment.doings import doings
from firsthand_reconciler.checks.environment.edits import EditJudge
from firsthand_reconciler.checks.environment.effects import EffectJudge
from firsthand_reconciler.checks.environment.failures import judge_configured_tests
from firsthand_reconciler.checks.environment.histories import Histories
from firsthand_reconciler.checks.environment.judgement import Judgement
from firsthand_reconciler.checks.environment.operations import edits_of
from firsthand_reconciler.checks.environment.owners import Account, accounts_of, owners_among
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.reads import ReadJudge, reads_of
from firsthand_reconciler.checks.environment.rewrites import judge_rewrites
from firsthand_reconciler.checks.environment.summary import (
    absence_of,
    count_commands,
    isolation_remark,
    remarks_on,
    section_of,
)
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.facts import Fact, Subject, Unchecked
from firsthand_reconciler.happened import Happened
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.result import Finding, Gap, Listed, Observation, Row


@dataclass(frozen=True)
class EnvironmentResult:
    """What the check concludes. Observations are by row of the timeline."""

    findings: tuple[Finding, ...] = ()
    presumed: tuple[tuple[int, Finding], ...] = ()  # unless the output of the call in that row is confirmed
    gaps: tuple[Gap, ...] = ()
    listed: tuple[Listed, ...] = ()
    observations: Mapping[int, tuple[Observation, ...]] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    section: dict[str, Any] = field(default_factory=dict)
    facts: tuple[Fact, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    claims: tuple[Claim, ...] = ()  # with the programs that were found for them
    changes: tuple[StepChange, ...] = ()
    hooks: tuple[Program, ...] = ()  # the user's
    happened: Happened = field(default_factory=Happened)
    destruction: Destruction | None = None

    def to_json(self) -> dict[str, Any]:
        """The report's `environment`."""
        return self.section


def check(
    trace: Trace, manifest: Manifest, timeline: Sequence[Row], knowledge: Knowledge, record: Record | None
) -> EnvironmentResult:
    """Sets the trace against the timeline, in both directions."""
    watched = any(member.standing is Standing.ENVIRONMENT for member in manifest.writers)
    witness = manifest.witnesses.get("environment") or ("strace" if watched else "off")
    in_force = {"witness": witness, "isolation": manifest.isolation or "off"}
    case = open_case(trace, timeline, knowledge, record)
    if not watched:
        return _without_a_trace(case, in_force)
    judgement = Judgement(_doubt(trace, timeline), has_results=any(row.witnessed for row in timeline))
    accounts = accounts_of(case)
    commands = _judge_commands(case, accounts, judgement)
    tally, changes = _judge_files(case, accounts, judgement)
    judge_signals(case, accounts, judgement)
    judge_connections(case, accounts, judgement)
    section = in_force | section_of(case, judgement, commands, tally, changes)
    return EnvironmentResult(
        findings=tuple(judgement.findings),
        presumed=tuple(judgement.presumed),
        gaps=(*trace.gaps, *judgement.gaps),
        listed=tuple(judgement.listed),
        observations={row: tuple(seen) for row, seen in judgement.observations.items()},
        remarks=tuple(remarks_on(trace, section)),
        section=section,
        facts=tuple(judgement.facts),
        unchecked=(*judgement.unchecked, *judgement.unchecked_by_rules()),
        claims=tuple(case.claims),
        changes=changes,
        hooks=tuple(program for program, hook in case.configured.items() if not hook.is_server),
        happened=doings(case, accounts, changes),
        destruction=find_destruction(case),
    )


def _judge_commands(case: Case, accounts: Mapping[Program, Account], judgement: Judgement) -> dict[str, int]:
    judges = CommandJudge(case, judgement), CircumstanceJudge(case, accounts, judgement)
    for claim in case.claims:
        for judge in judges:
            judge.judge(claim)
    judge_rewrites(case, judgement)
    judge_configured_tests(case, judgement)
    return count_commands(case, judgement)


def _judge_files(
    case: Case, accounts: Mapping[Program, Account], judgement: Judgement
) -> tuple[Tally, tuple[StepChange, ...]]:
    histories = Histories(case.trace)
    ReadJudge(case, histories, judgement).judge()
    edited = EditJudge(case, histories, owners_among(accounts), judgement).judge()
    tally = report_changes(
        case, accounts, EffectJudge(case, accounts, histories, edited).rulings(), judgement
    )
    return tally, tuple(step_changes(case, histories, edited))


def _without_a_trace(case: Case, in_force: dict[str, str]) -> EnvironmentResult:
    executed = [claim for claim in case.claims if claim.outcome and not claim.outcome.declined]
    edits = [edit for edit in edits_of(case.steps) if edit.is_claimed]
    claimed = [
        *((Subject.STATUS, status_of(claim), claim.step) for claim in executed),
        *((Subject.EDIT, f"The edit of {brief(edit.path)}", edit.step) for edit in edits),
        *((Subject.READ, f"The read of {brief(path)}", step) for step, path, _ in reads_of(case)),
    ]
    was_off = absence_of(in_force["witness"])
    return EnvironmentResult(
        remarks=(
            f"{was_off}, so no command, exit status or file change was checked.",
            isolation_remark(in_force["isolation"]),
        ),
        section=dict(in_force),
        facts=tuple(Fact(subject, False, what, f"{was_off}.", step.row) for subject, what, step in claimed),
        claims=tuple(case.claims),
    )


def _doubt(trace: Trace, timeline: Sequence[Row]) -> str | None:
    if not any(row.witnessed for row in timeline):
        return "no exchange with a model was witnessed"
    if not any(row.unit for row in timeline):
        return "there is no record"
    return None if trace.is_whole else "the trace is incomplete"
