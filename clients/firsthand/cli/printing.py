"""Reports on a terminal. Text from a run is kept to one line, so it cannot pass for a line of ours."""

from collections.abc import Mapping, Sequence
from typing import Any

from firsthand.cli.output import one_line, say
from firsthand_reconciler.citations import Citation, Label, shares
from firsthand_reconciler.report import terminal
from firsthand_reconciler.report.report import Report

COLOURS = {**terminal.COLOURS, "unchecked": "red"}
_LABEL_COLOURS = {
    Label.WITNESSED: "green",
    Label.HARNESS: "blue",
    Label.AGENT: "yellow",
    Label.NOT_FOUND: "red",
}


def clipped(text: str, width: int) -> str:
    text = one_line(text[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "…"


def print_report(report: Report) -> None:
    for line in terminal.lines(report):
        say(one_line(line.text), colour=line.colour, bold=line.bold)


def print_verdict(report: Report) -> None:
    """The report in brief, under some other result that rests on it."""
    audit = report.audit
    say(f"The audit's verdict: {audit.verdict}", colour=COLOURS[audit.verdict], bold=True)
    for sentence in (audit.sentence, *report.basis):
        say(f"  {one_line(sentence)}")


def print_citations(citations: Sequence[Citation]) -> None:
    for number, citation in enumerate(citations, 1):
        line = f" (line {citation.quotation.line})" if citation.quotation.line else ""
        say(f"{number}. {citation.label.phrase}{line}", colour=_LABEL_COLOURS[citation.label], bold=True)
        say(f'   "{clipped(citation.quotation.text, 200)}"')
        say(one_line(f"   {citation.note}" + (f" ({citation.where})" if citation.where else "")))
    say()
    say(f"Of {len(citations)} quotation{'' if len(citations) == 1 else 's'}", bold=True)
    for label, (count, share) in shares(citations).items():
        say(f"  {count:>4}  {share:>4.0%}  {label.phrase}")


def print_outcome(run: Mapping[str, Any]) -> None:
    kinds = ", ".join(f"{count} {kind}" for kind, count in run["findings"].items())
    why = kinds or ("" if run["verdict"] == "corroborated" else run["sentence"])
    line = f"{run['run'][:12]}  {run['verdict']:<12}  {clipped(run['name'] or '-', 24):<24}  {one_line(why)}"
    say(line.rstrip(), colour=COLOURS[run["verdict"]])


def print_summary(summary: Mapping[str, Any]) -> None:
    for run in summary["runs"]:
        print_outcome(run)
    say()
    say(
        f"{summary['total']} run{'' if summary['total'] == 1 else 's'}: {_counts(summary['verdicts'])}",
        bold=True,
    )
    for harness, verdicts in summary["harnesses"].items():
        say(one_line(f"  {harness}: {_counts(verdicts)}"))
    if summary["findings"]:
        say(one_line(f"Findings: {_counts(summary['findings'])}"))
    for caveat, count in summary["caveats"].items():
        say(f"In {count} of {summary['total']}: {caveat}.")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)
