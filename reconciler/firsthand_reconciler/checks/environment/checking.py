"""The environment check as a whole: ancestry decides who owns a program, and effect decides the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from firsthand_proto.events import Standing
from firsthand_proto.statements import Manifest
from firsthand_reconciler.checks.environment.case import Case, open_case
from firsthand_reconciler.checks.environment.changes import report_changes
from firsthand_reconciler.checks.environment.commands import CommandJudge
from firsthand_reconciler.checks.environment.contacts import judge_connections, judge_signals
from firsthand_reconciler.checks.environment.edits import EditJudge
from firsthand_reconciler.checks.environment.effects import EffectJudge
from firsthand_reconciler.checks.environment.failures import judge_configured_tests
from firsthand_reconciler.checks.environment.histories import Histories
from firsthand_reconciler.checks.environment.judgement import Judgement
from firsthand_reconciler.checks.environment.owners import accounts_of
from firsthand_reconciler.checks.environment.summary import (
    count_commands,
    isolation_remark,
    remarks_on,
    section_of,
)
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.result import Finding, Gap, Listed, Observation, Row


@dataclass(frozen=True)
class EnvironmentResult:
    """What the check concludes. Observations are by row of the timeline."""

    findings: tuple[Finding, ...] = ()
    gaps: tuple[Gap, ...] = ()
    listed: tuple[Listed, ...] = ()
    observations: Mapping[int, tuple[Observation, ...]] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    section: dict[str, Any] = field(default_factory=dict)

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
    if not watched:
        remark = (
            f"The environment witness was {witness}, so no command, exit status or file change was checked."
        )
        return EnvironmentResult(remarks=(remark, isolation_remark(in_force["isolation"])), section=in_force)
    judgement = Judgement(_doubt(trace, timeline), has_results=any(row.witnessed for row in timeline))
    section = in_force | _judge(open_case(trace, timeline, knowledge, record), judgement)
    return EnvironmentResult(
        findings=tuple(judgement.findings),
        gaps=(*trace.gaps, *judgement.gaps),
        listed=tuple(judgement.listed),
        observations={row: tuple(seen) for row, seen in judgement.observations.items()},
        remarks=tuple(remarks_on(trace, section)),
        section=section,
    )


def _judge(case: Case, judgement: Judgement) -> dict[str, Any]:
    command_judge = CommandJudge(case, judgement)
    for claim in case.claims:
        command_judge.judge(claim)
    commands = count_commands(case, judgement)
    judge_configured_tests(case, judgement)
    accounts, histories = accounts_of(case), Histories(case.trace)
    edited = EditJudge(case, histories, judgement).judge()
    tally = report_changes(
        case, accounts, EffectJudge(case, accounts, histories, edited).rulings(), judgement
    )
    judge_signals(case, accounts, judgement)
    judge_connections(case, accounts, judgement)
    return section_of(case, judgement, commands, tally)


def _doubt(trace: Trace, timeline: Sequence[Row]) -> str | None:
    if not any(row.witnessed for row in timeline):
        return "no exchange with a model was witnessed"
    if not any(row.unit for row in timeline):
        return "there is no record"
    return None if trace.is_whole else "the trace is incomplete"
