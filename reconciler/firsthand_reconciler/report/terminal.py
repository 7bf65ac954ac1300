"""The report as lines for a terminal. Whoever prints a line must keep it to one line."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from firsthand_reconciler.causes import Cause
from firsthand_reconciler.report import words
from firsthand_reconciler.report.diff_lines import diff_lines
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.report.story import story
from firsthand_reconciler.result import UNEXPLAINED, Finding, Verdict

COLOURS: dict[str, str] = {
    Verdict.CORROBORATED: "green",
    Verdict.CONTRADICTED: "red",
    Verdict.INCOMPLETE: "yellow",
}
_DIFF_COLOURS = {"added": "green", "removed": "red"}
_MOST = 50
_MOST_OF_A_GROUP = 3
_MOST_DIFF_LINES = 12
_LISTED_WIDTH = 140
_LABEL_WIDTH = 19


class Line(NamedTuple):
    text: str = ""
    colour: str | None = None
    bold: bool = False


def lines(report: Report) -> Iterator[Line]:
    """The verdict and the worst thing found, what happened, the rest that was found, and what was not checked."""
    audit = report.audit
    yield Line(f"{audit.verdict.upper()}  run {report.title}", COLOURS[audit.verdict], bold=True)
    yield Line(report.headline, bold=bool(report.causes))
    if report.causes:
        yield from sides(report.causes[0].lead, "  ")
    if report.dependence:
        yield Line(report.dependence, "yellow")
    yield from _section("What happened", list(_story(report)))
    yield from _section("Tasks", _first(report.session_sentences, _MOST))
    yield from _findings(report)
    yield from _gaps(report)
    yield from _section("Added by the harness, and explained by a rule", list(_listed(report)))
    yield from _section("Checked", audit.established if audit.findings or audit.gaps else ())
    yield from _section("Not checked", _first(report.not_checked, _MOST))
    yield from _section("Watermark", report.watermark_sentences)
    yield from _section("Notes", audit.remarks)
    yield from _section("What this rests on", list(_basis(report)))


def _story(report: Report) -> Iterator[str]:
    for label, told, more in story(report):
        for index, text in enumerate([*told, f"and {more:,} more"] if more else told):
            yield f"{'' if index else label:<{_LABEL_WIDTH}}{text}"


def _findings(report: Report) -> Iterator[Line]:
    if not report.causes:
        return
    yield from (Line(), Line(report.findings_title, bold=True))
    for number, cause in enumerate(report.causes[:_MOST], 1):
        yield from _cause(number, cause)
    if rest := len(report.causes[_MOST:]):
        yield Line(f"  {_more(rest)}")


def _cause(number: int, cause: Cause) -> Iterator[Line]:
    indent = " " * len(f"  {number}. ")
    yield Line(f"  {number}. {cause.lead.message}", bold=True)
    yield from _details(cause.lead, indent)
    for finding in cause.others[:_MOST_OF_A_GROUP]:
        yield Line(f"{indent}Also: {finding.message}")
        yield from _details(finding, f"{indent}  ")
    if rest := len(cause.others[_MOST_OF_A_GROUP:]):
        yield Line(f"{indent}{_more(rest)}")


def _details(finding: Finding, indent: str) -> Iterator[Line]:
    yield from sides(finding, indent)
    diff = list(diff_lines(finding.witnessed)) if words.is_of_a_file(finding) else []
    for change, text in diff[:_MOST_DIFF_LINES]:
        yield Line(f"{indent}  {words.start_of(text, _LISTED_WIDTH)}", _DIFF_COLOURS.get(change))
    if rest := len(diff[_MOST_DIFF_LINES:]):
        yield Line(f"{indent}  {_more(rest)}")
    where = [words.heading(finding)]
    if finding.place and str(finding.place):
        where.append(f"in the record at {finding.place}")
    if finding.event:
        where.append(f"in the ledger at {finding.event}")
    yield Line(f"{indent}[{'; '.join(where)}]")


def sides(finding: Finding, indent: str) -> Iterator[Line]:
    """The two texts of a finding, around their first difference."""
    if not words.has_sides(finding):
        return
    for name, text, colour in zip(words.side_names(finding), finding.diff, ("red", "green"), strict=True):
        if text is not None:
            yield Line(f"{indent}{name}: {text}", colour)


def _gaps(report: Report) -> Iterator[Line]:
    audit = report.audit
    gaps = audit.gaps if audit.findings or len(audit.gaps) > 1 else ()  # the headline gives a lone one
    yield from _section("Incomplete", [gap.message for gap in gaps if gap.kind != UNEXPLAINED])
    yield from _section(
        "Unexplained", _first([gap.message for gap in gaps if gap.kind == UNEXPLAINED], _MOST)
    )
    if report.describing_lines:
        yield from (Line(), Line(words.RULES_ADVICE), Line())
        yield from map(Line, report.describing_lines.split("\n"))


def _listed(report: Report) -> Iterator[str]:
    for rule, group in report.listed_by_rule.items():
        yield f"{len(group)} × {rule.name}: {rule.description}"
        texts = Counter(words.start_of(listed.text, _LISTED_WIDTH) for listed in group if listed.text.strip())
        counted = [text + (f" ({count} times)" if count > 1 else "") for text, count in texts.items()]
        yield from (f"    {text}" for text in _first(counted, _MOST_OF_A_GROUP))


def _basis(report: Report) -> Iterator[str]:
    yield from (f"{name}: {value}" for name, value in report.facts)
    yield from report.basis
    if used := [f"{use.name} ({use.times})" for use in report.rules_used]:
        yield f"Rules that excused something, which --json and --html describe: {', '.join(used)}."


def _first(entries: list[str], most: int) -> list[str]:
    rest = len(entries[most:])
    return [*entries[:most], _more(rest)] if rest else entries


def _more(number: int) -> str:
    return f"… and {number:,} more, which --html shows."


def _section(title: str, entries: Sequence[str]) -> Iterator[Line]:
    if entries:
        yield Line()
        yield Line(title, bold=True)
        yield from (Line(f"  {entry}") for entry in entries)
