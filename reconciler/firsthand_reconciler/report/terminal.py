"""The report as lines for a terminal. Whoever prints a line must keep it to one line."""

from collections.abc import Iterator
from typing import NamedTuple

from firsthand_reconciler.report.report import Report, heading
from firsthand_reconciler.result import Finding, Status, Verdict

COLOURS: dict[str, str] = {
    Verdict.CORROBORATED: "green",
    Verdict.CONTRADICTED: "red",
    Verdict.INCOMPLETE: "yellow",
}
_MOST_FINDINGS = 50


class Line(NamedTuple):
    text: str = ""
    colour: str | None = None
    bold: bool = False


def lines(report: Report) -> Iterator[Line]:
    audit = report.audit
    yield Line(f"{audit.verdict.upper()}  run {report.title}", COLOURS[audit.verdict], bold=True)
    yield Line(audit.sentence)
    for number, finding in enumerate(audit.findings[:_MOST_FINDINGS], 1):
        yield from _finding(number, finding)
    if len(audit.findings) > _MOST_FINDINGS:
        yield Line()
        yield Line(f"… and {len(audit.findings) - _MOST_FINDINGS} more. --json and --html list them all.")
    # The verdict's sentence has already given a lone gap.
    gaps = audit.gaps if audit.findings or len(audit.gaps) > 1 else ()
    yield from _section("Incomplete", [gap.message for gap in gaps])
    yield from _section("Not witnessed", not_witnessed(report))
    yield from _section("Excused", excused(report))
    yield from _section("Watermark", watermark(report))
    yield from _section("Notes", list(audit.remarks))
    yield from _section("Rests on", [f"{name}: {value}" for name, value in report.facts] + report.basis)


def not_witnessed(report: Report) -> list[str]:
    ruled = _rules(report, Status.UNWITNESSED)
    rest = sum(
        row.status is Status.UNWITNESSED and not row.rules for row in report.audit.timeline if row.unit
    )
    others = [f"{rest} × a unit of the record that no witness saw"] if rest else []
    return [*ruled, *others, *report.environment.get("unwitnessed", ())]


def excused(report: Report) -> list[str]:
    housekeeping = report.environment.get("excused", ())
    described = [f"{each['count']} × {each['rule']}: {each['description']}" for each in housekeeping]
    return _rules(report, Status.EXCUSED) + _rules(report, Status.CORROBORATED) + described


def watermark(report: Report) -> list[str]:
    section = report.watermark
    return [section["summary"], *(alarm["message"] for alarm in section["alarms"])] if section else []


def _rules(report: Report, status: Status) -> list[str]:
    used = (excuse for excuse in report.audit.excused if excuse.status is status)
    return [f"{excuse.count} × {excuse.rule.name}: {excuse.rule.description}" for excuse in used]


def _finding(number: int, finding: Finding) -> Iterator[Line]:
    yield Line()
    yield Line(f"{number}. {heading(finding)}", "red", bold=True)
    yield Line(f"   {finding.message}")
    if finding.place and str(finding.place):
        yield Line(f"   in the record  {finding.place}")
    if finding.event:
        yield Line(f"   in the ledger  {finding.event}")
    recorded, witnessed = finding.diff
    if recorded is not None:
        yield Line(f"   - recorded     {recorded}", "red")
    if witnessed is not None:
        yield Line(f"   + {other_side(finding).lower():<12} {witnessed}", "green")


def other_side(finding: Finding) -> str:
    """A second copy is the harness's word too, and must not be passed off as a witness's."""
    return {"copies_disagree": "Other copy", "edited_after_filing": "As filed"}.get(finding.kind, "Witnessed")


def _section(title: str, entries: list[str]) -> Iterator[Line]:
    if entries:
        yield Line()
        yield Line(title, bold=True)
        yield from (Line(f"  {entry}") for entry in entries)
