"""Reads a run's events once, and puts them through each check in turn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.verify import Verification
from firsthand_reconciler.checks import environment
from firsthand_reconciler.checks.conversation.case import Limits
from firsthand_reconciler.checks.conversation.checking import read_traffic
from firsthand_reconciler.checks.conversation.request_log import check_log
from firsthand_reconciler.checks.conversation.tasks import check_tasks, with_exchanges
from firsthand_reconciler.checks.conversation.timeline import Timeline, one_sided_timeline
from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.checks.copy import CopyCheck, check_copy, check_lagging_copy
from firsthand_reconciler.checks.environment.rewrites import with_rewritten_copies
from firsthand_reconciler.checks.exchanges import Exchanges
from firsthand_reconciler.checks.filing import read_filing
from firsthand_reconciler.checks.happenings import with_conversation
from firsthand_reconciler.checks.harness import Described
from firsthand_reconciler.checks.outputs.checking import check_outputs
from firsthand_reconciler.checks.started import started_sessions, with_filed_sessions
from firsthand_reconciler.checks.statements.checking import StatementCheck
from firsthand_reconciler.checks.statements.finding import Statements
from firsthand_reconciler.checks.withdrawn import not_of_cut_replies
from firsthand_reconciler.description.harness import Rules
from firsthand_reconciler.facts import Unchecked
from firsthand_reconciler.happened import Happened
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.result import Audit, Finding, Gap, Row, Status
from firsthand_reconciler.units import EventRef
from firsthand_reconciler.watermark.key import MarkKey
from firsthand_reconciler.watermark.recognise import recognise
from firsthand_reconciler.wire import exchanges

_NO_EXCHANGE = Gap(
    "no_exchange",
    "No exchange with a model was witnessed. Start the harness with `firsthand run`, and see that it sends its"
    " requests to FIRSTHAND_PROXY_URL or to the base URL in its environment, not to one in its own settings."
    " At a gateway, give the model client the run's base URL.",
)
_NO_RECORD = Gap(
    "no_record",
    "The run has no record to check. Name it with --record, to `firsthand run` or to `audit`, or have the agent"
    " report its steps or export OpenTelemetry's GenAI spans.",
)
_OTHER_TELEMETRY = Unchecked("The telemetry in the ledger", "The run has another record, which was checked.")
_MISSED = ("witness_gap", "no_end", "open", "erased")


class Reconciliation:
    """One audit of evidence that has been verified. `handed` is a record that was handed in."""

    def __init__(
        self,
        evidence: RunEvidence,
        verification: Verification,
        handed: Record | None,
        mark_key: MarkKey | None,
        user_rules: Rules | None,
    ) -> None:
        self._evidence = evidence
        self._verification = verification
        self._handed = handed
        self._mark_key = mark_key
        self._remarks: list[str] = []
        self._unchecked: list[Unchecked] = []
        self._sections: dict[str, Any] = {}
        self._task_at: Mapping[EventRef, str] = {}
        launched = evidence.manifest.harness
        self._filing = read_filing(evidence.events(Standing.HARNESS), launched)
        self._record, self._copy = self._choose_record()
        filed_as = self._record.harness if self._record else ""
        self._described = Described.of(launched, filed_as, self._filing.version, user_rules)
        self._knowledge = self._described.knowledge
        self._trace = environment.read_environment(evidence)
        witnessed, described = list(exchanges(evidence.events(Standing.MODEL))), self._knowledge.described
        units = self._record.units if self._record else ()
        calls = environment.part_exchanges(witnessed, self._trace, units, described)
        self._started = started_sessions(self._trace, calls.listed, described)
        self._calls = with_filed_sessions(calls, self._started, witnessed)
        self._exchanges = Exchanges.of(self._calls.of_harness)

    def run(self) -> Audit:
        """Runs the checks."""
        record, filing = self._record, self._filing
        traffic = read_traffic(
            self._exchanges.readable, record.dialect if record else Dialect(), self._knowledge
        )
        timeline = self._check_record(record, traffic) if record else self._without_record(traffic)
        timeline.gaps[:0] = [*filing.gaps, *self._exchanges.gaps, *self._damage()]
        _put_edits_first(timeline, [*self._copy.findings, *not_of_cut_replies(filing.findings, traffic)])
        timeline.rows += self._rows_of_later_sessions()
        happened = self._check_environment(timeline)
        self._name_started_sessions()
        if filing.telemetry and filing.telemetry is not record:
            self._unchecked.append(_OTHER_TELEMETRY)
        remarks = (*self._described.remarks(), *filing.remarks, *self._copy.remarks, *self._remarks)
        return Audit(
            run=self._evidence.run,
            harness=record.harness if record else self._evidence.manifest.harness or None,
            findings=tuple(timeline.findings),
            gaps=tuple(timeline.gaps),
            timeline=tuple(timeline.rows),
            unchecked=tuple(dict.fromkeys(self._unchecked)),
            facts=tuple(timeline.facts),
            happened=with_conversation(happened, timeline.rows, self._exchanges.readable),
            remarks=tuple(dict.fromkeys(remarks)),
            sections={**self._sections, "described": self._described.to_json()},
            listed=tuple({(each.rule, each.text): each for each in timeline.listed}.values()),
            tasks=with_exchanges(record.tasks, self._task_at, timeline.gaps) if record else (),
        )

    def _choose_record(self) -> tuple[Record | None, CopyCheck]:
        """The ledger's copy is what is reconciled, unless the record handed in says something else."""
        filing, handed = self._filing, self._handed
        if handed is None:
            return filing.account, CopyCheck()
        if filing.record is None:
            self._remarks.append(
                "The ledger holds no copy of this record, so it may have changed since the run."
            )
            return handed, CopyCheck()
        if self._was_missed_by(Standing.HARNESS):
            self._remarks.append(
                "The ledger's copy stopped early, so the rest may have changed since the run."
            )
            copy = check_lagging_copy(filing, filing.record, handed)
            return filing.record if copy.is_partial else handed, copy
        copy = check_copy(filing, filing.record, handed)
        return handed if copy.findings and not copy.is_partial else filing.record, copy

    def _without_record(self, traffic: Traffic) -> Timeline:
        timeline = one_sided_timeline((), {}, traffic, self._knowledge)
        if not traffic.has_conversation and not self._exchanges.gaps:
            timeline.gaps.append(_NO_EXCHANGE)
        if not self._filing.gaps:
            timeline.gaps.append(_NO_RECORD)
        return timeline

    def _check_record(self, record: Record, traffic: Traffic) -> Timeline:
        record = self._of_this_run(record, traffic)
        baseline = self._filing.baseline.units if self._filing.baseline else ()
        marking = self._evidence.manifest.marking
        marks = (
            recognise(record.units, self._mark_key, marking) if marking and traffic.has_conversation else None
        )
        if marks:
            record = replace(record, units=tuple(marks.units))
            baseline = tuple(recognise(baseline, None, marking).units)
        elif self._mark_key and not marking:
            self._remarks.append("The run declares no watermark, so the key was not used.")
        conversation = check_tasks(record, baseline, traffic, self._knowledge, self._limits(record))
        timeline, self._task_at = conversation.timeline, conversation.task_at
        if not conversation.was_witnessed:
            timeline.gaps += [] if self._exchanges.gaps else [_NO_EXCHANGE]
            return timeline
        timeline.findings += self._check_log(record, timeline.rows, conversation.traffic)
        if not self._limits(record).is_blind:
            self._check_statements(record, timeline)
        if marks:
            rows, findings = marks.restore(timeline.rows, timeline.findings)
            timeline = Timeline(list(rows), list(findings), [*timeline.gaps, *marks.gaps], timeline.listed)
            self._sections["watermark"] = marks.to_json()
        if self._filing.streamed and self._filing.streamed is not self._record:
            self._check_streamed(self._filing.streamed, timeline, conversation.traffic)
        return timeline

    def _of_this_run(self, record: Record, traffic: Traffic) -> Record:
        """Without what the copy check found to be other sessions'."""
        outside = self._copy.later | self._copy.foreign if record is self._handed else set()
        replies = [seen for seen in traffic.seen if seen.origin is Origin.REPLY]
        units = with_rewritten_copies(record.dialect.reread(replies) or record.units, self._trace)
        return replace(
            record,
            units=tuple(unit for unit in units if unit.place.where not in outside),
            logged=tuple(entry for entry in record.logged if entry.place.where not in outside),
        )

    def _check_log(self, record: Record, rows: Sequence[Row], traffic: Traffic) -> list[Finding]:
        set_aside = {rule for row in rows if row.witnessed is None for rule in row.rules}
        baseline = (
            self._filing.baseline.logged if self._filing.baseline and rules.INHERITED in set_aside else ()
        )
        earlier = {(entry.place.entry, entry.messages[-1:]) for entry in baseline}
        logged = [entry for entry in record.logged if (entry.place.entry, entry.messages[-1:]) not in earlier]
        has_earlier_requests = not baseline and any(rules.INHERITED in row.rules for row in rows)
        if logged and (rules.OTHER_SESSION in set_aside or has_earlier_requests):
            self._remarks.append(
                "The record's log of requests also holds other sessions', and was not checked."
            )
            return []
        return [] if self._limits(record).is_blind else check_log(logged, traffic, record.dialect)

    def _check_statements(self, record: Record, timeline: Timeline) -> None:
        statements = Statements(record, timeline.rows, self._exchanges.readable)
        check = StatementCheck(statements, self._knowledge)
        check.run(self._described.stated)
        timeline.findings += check.findings.values()
        timeline.gaps += check.gaps
        self._unchecked += check.unchecked

    def _check_streamed(self, streamed: Record, timeline: Timeline, traffic: Traffic) -> None:
        """Units streamed beside a record need not be complete, but must be true."""
        limits = Limits(self._limits(streamed).is_blind)
        second = check_tasks(streamed, (), traffic, self._knowledge, limits).timeline
        for finding in second.findings:
            if finding.row is not None and second.rows[finding.row].unit:
                timeline.rows.append(second.rows[finding.row])
                timeline.findings.append(replace(finding, row=len(timeline.rows) - 1))

    def _was_missed_by(self, standing: Standing) -> bool:
        writers = (None, *self._evidence.writers(standing))
        return any(gap.kind in _MISSED and gap.writer in writers for gap in self._verification.audit_gaps)

    def _limits(self, record: Record) -> Limits:
        is_blind = bool(self._exchanges.gaps) or self._was_missed_by(Standing.MODEL)
        if record.is_cut_short:
            return Limits(is_blind, "its file is cut short")
        if self._filing.was_killed:
            return Limits(is_blind, "the harness was killed by a signal")
        if self._filing.has_failed:
            return Limits(is_blind, "the agent's task ended with an error")
        if self._was_missed_by(Standing.HARNESS):
            return Limits(is_blind, "its copying did not finish")
        return Limits(is_blind, record.unfinished)

    def _damage(self) -> Iterator[Gap]:
        records = [record for record in (self._record, self._handed) if record]
        for damage in dict.fromkeys(damage for record in records for damage in record.damage):
            message = f"The record is damaged at {damage.place}: {damage.message}."
            if damage.retried:
                self._remarks.append(message)
            else:
                yield Gap("damaged_record", message)

    def _rows_of_later_sessions(self) -> list[Row]:
        if self._handed is None or self._handed is self._record:
            return []
        later = [unit for unit in self._handed.units if unit.place.where in self._copy.later]
        return [Row(unit, None, Status.UNWITNESSED, (rules.LATER_SESSION,)) for unit in later]

    def _check_environment(self, timeline: Timeline) -> Happened:
        result = environment.check(
            self._trace, self._evidence.manifest, timeline.rows, self._knowledge, self._record
        )
        for index, observations in result.observations.items():
            timeline.rows[index] = replace(timeline.rows[index], environment=tuple(observations))
        for finding in result.findings:
            timeline.contradict(finding)
        timeline.gaps += result.gaps
        timeline.facts += result.facts
        self._unchecked += result.unchecked
        timeline.listed += [*self._calls.listed, *result.listed]
        self._remarks += result.remarks
        self._sections["environment"] = result.to_json()
        self._check_outputs(timeline, result)
        if result.destruction:
            timeline.findings = result.destruction.merge(timeline.findings, self._trace.model)
        if result.destruction and _NO_RECORD in timeline.gaps:
            timeline.gaps[timeline.gaps.index(_NO_RECORD)] = Gap(_NO_RECORD.kind, result.destruction.sentence)
        return result.happened

    def _check_outputs(self, timeline: Timeline, ran: environment.EnvironmentResult) -> None:
        chain = self._evidence.events(Standing.ENVIRONMENT)
        result = check_outputs(chain, self._trace, ran, timeline.rows, self._knowledge)
        for index, seen in result.observations:
            row = timeline.rows[index]
            timeline.rows[index] = replace(row, environment=(*row.environment, seen))
        confirmed = {fact.row for fact in result.facts if fact.confirmed}
        presumed = [finding for row, finding in ran.presumed if row not in confirmed]
        for finding in (*result.findings, *presumed):
            timeline.contradict(finding)
        timeline.gaps += result.gaps
        timeline.facts += result.facts
        self._unchecked += result.unchecked

    def _name_started_sessions(self) -> None:
        self._sections["started_sessions"] = [session.to_json() for session in self._started]
        self._unchecked += [session.unchecked for session in self._started if not session.is_in_record]


def _put_edits_first(timeline: Timeline, edits: Sequence[Finding]) -> None:
    """The copy check's findings lead, each at the row of the entry that it is about."""
    rows = {row.unit.place.where: index for index, row in enumerate(timeline.rows) if row.unit}
    others, timeline.findings = timeline.findings, []
    for edit in edits:
        row = rows.get(edit.place.where) if edit.place and edit.recorded is not None else None
        timeline.contradict(replace(edit, row=row))
    timeline.findings += others
