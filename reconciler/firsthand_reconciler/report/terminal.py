"""The report as lines for a terminal. Whoever prints a line must keep it to one line."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from firsthand_reconciler.report.report import Report, heading
from firsthand_reconciler.result import UNEXPLAINED, Finding, Listed, Rule, Status, Verdict

COLOURS: dict[str, str] = {
    Verdict.CORROBORATED: "green",
    Verdict.CONTRADICTED: "red",
    Verdict.INCOMPLETE: "yellow",
}
_RULES_ADVICE = (
    "If you know these to be harmless, save the lines below outside the workspace, and name that file in "
    "`firsthand audit --rules FILE`."
)
_MOST_FINDINGS = 50
_MOST_LISTED = 3  # of each rule
_LISTED_WIDTH = 140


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
    yield from _section("Incomplete", [gap.message for gap in gaps if gap.kind != UNEXPLAINED])
    yield from _section("Unexplained", _first([gap.message for gap in gaps if gap.kind == UNEXPLAINED]))
    if rules := describing_lines(report):
        yield from (Line(), Line(_RULES_ADVICE), Line())
        yield from map(Line, rules.split("\n"))
    yield from _section("Listed", list(_listed(report)))
    yield from _section("Not checked", _first(not_checked(report)))
    yield from _section("Excused", excused(report))
    yield from _section("Watermark", watermark(report))
    yield from _section("Notes", list(audit.remarks))
    yield from _section("Rests on", [f"{name}: {value}" for name, value in report.facts] + report.basis)


def describing_lines(report: Report) -> str:
    """A file for `audit --rules` that would describe what is unexplained."""
    return "\n\n".join(dict.fromkeys(gap.lines.strip() for gap in report.audit.gaps if gap.lines))


def listed_by_rule(report: Report) -> dict[Rule, list[Listed]]:
    """What the record does not show and a rule explains, in the order in which each rule was first used."""
    groups = defaultdict(list)
    for listed in report.audit.listed:
        groups[listed.rule].append(listed)
    return dict(groups)


def not_checked(report: Report) -> list[str]:
    return [f"{each.what[:1].upper()}{each.what[1:]}: {each.why}" for each in report.unchecked]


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


def _listed(report: Report) -> Iterator[str]:
    for rule, group in listed_by_rule(report).items():
        yield f"{len(group)} × {rule.name}: {rule.description}"
        texts = Counter(listed.text for listed in group if listed.text.strip())
        for text, count in list(texts.items())[:_MOST_LISTED]:
            yield f"    {_start_of(text)}" + (f" ({count} times)" if count > 1 else "")
        if len(texts) > _MOST_LISTED:
            yield f"    … and {len(texts) - _MOST_LISTED} more. --json and --html give them all in full."


def _start_of(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LISTED_WIDTH else f"{line[:_LISTED_WIDTH]}… ({len(text):,} characters)"


def _first(entries: list[str]) -> list[str]:
    rest = len(entries) - _MOST_FINDINGS
    more = [f"… and {rest} more. --json and --html list them all."] if rest > 0 else []
    return entries[:_MOST_FINDINGS] + more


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
