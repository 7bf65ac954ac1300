"""A review in words, for a terminal or as Markdown. Names of files and runs stay text in both."""

import re
from collections.abc import Callable, Iterator, Sequence

from firsthand_reconciler.facts import counted
from firsthand_reconciler.result import Verdict
from firsthand_reconciler.review.review import WORST_FIRST, Review, ReviewedFile, ReviewedRun
from firsthand_reconciler.review.tested import Status, Tested

_Quote = Callable[[str], str]

_SELF_SIGNED = "Self-signed: the author signed their own verdicts."
_HEADINGS = {Verdict.CORROBORATED: "PASSED", Verdict.CONTRADICTED: "FAILED", Verdict.INCOMPLETE: "INCOMPLETE"}
_COLUMNS = ("Run", "Verdict", "Lines", "Harness", "Model", "Name")
_MOST_FILES = 20
_MOST_STRETCHES = 8
# All but words, what joins them in a path, and a full stop that cannot begin a link.
_MARKUP = re.compile(r"[^\w ./,;-]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)


def as_text(review: Review) -> Iterator[str]:
    """Lines, of which the first is the verdict. The caller keeps each to one line."""
    yield _first_line(review, _HEADINGS[review.verdict] + " ")
    rows = _rows(review)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from [""] if rows else ()
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
    if details := list(_details(review, str)):
        yield from ("", *details)


def as_markdown(review: Review) -> Iterator[str]:
    """Lines for a pull request's comment or a job's summary."""
    yield _first_line(review, f"**Firsthand: {_HEADINGS[review.verdict].lower()}.**")
    if rows := _rows(review):
        yield from ("", f"| {' | '.join(_COLUMNS)} |", "|---" * len(_COLUMNS) + "|")
    for run, verdict, lines, *named in rows:
        yield f"| {' | '.join([_code(run), verdict, lines, *map(_code, named)])} |"
    if details := [f"- {line}" for line in _details(review, _code)]:
        yield from ("", *details)


def _first_line(review: Review, heading: str) -> str:
    return " ".join([heading, *([_SELF_SIGNED] if review.is_self_signed else ()), *_summary(review)])


def _summary(review: Review) -> Iterator[str]:
    lines = review.lines
    witnessed = lines.total() - lines[None]
    if review.tampering:
        yield "Evidence was altered."
    if review.uncovered:
        yield f"No statement covers {len(review.uncovered)} of {counted(len(review.files), 'changed file')}."
    if not review.files:
        yield "The range changes nothing."
    elif review.runs:
        yield f"{counted(len(review.runs), 'run')} wrote {witnessed} of {counted(lines.total(), 'new line')}."
    elif not review.uncovered:
        yield f"No witnessed run wrote any of the range's {counted(lines.total(), 'new line')}."
    for verdict in WORST_FIRST[:-1]:
        if count := sum(run.verdict is verdict for run in review.runs):
            yield f"{counted(count, 'run')} {'is' if count == 1 else 'are'} {verdict}."
    if review.requires_witnessed and review.lacks_a_witness:
        yield "All must be witnessed, and some is not."
    if review.tests:
        yield {
            Status.PASSED: "The tests passed.",
            Status.FAILED: "The tests failed.",
            Status.NOT_RUN: "The tests were not witnessed on this tree.",
        }[review.tests.status]


def _rows(review: Review) -> list[Sequence[str]]:
    lines = review.lines
    return [
        (run.run[:12], run.verdict.value, counted(lines[run.run], "line"), run.harness, run.model, run.name)
        for run in sorted(review.runs, key=lambda run: (WORST_FIRST.index(run.verdict), -lines[run.run]))
    ]


def _details(review: Review, quote: _Quote) -> Iterator[str]:
    yield from (f"Altered: {quote(each)}" for each in review.tampering)
    yield from (_about_run(run, quote) for run in review.runs if run.reason)
    if review.tests:
        yield _about_tests(review.tests, quote)
    if review.uncovered:
        advice = "The author makes one with: firsthand attest BASE..HEAD --push"
        yield f"No statement covers {_some(list(map(quote, review.uncovered)), _MOST_FILES)}. {advice}"
    bare = [
        each for each in review.files if each.is_covered and (each.unwitnessed or each.is_unwitnessed_binary)
    ]
    if bare:
        count = sum(last - first + 1 for file in bare for first, last in file.unwitnessed)
        places = _some([_unwitnessed(file, quote) for file in bare], _MOST_FILES)
        yield f"No run wrote {counted(count, 'line')}: {places}."
    if review.signers:
        yield f"Signed by {_some(list(map(quote, review.signers)), _MOST_FILES)}. No ledger was asked."
    yield from (f"Note: {quote(each)}" for each in review.remarks)


def _about_run(run: ReviewedRun, quote: _Quote) -> str:
    return f"Run {run.run[:12]}: {quote(run.reason)}"


def _about_tests(tests: Tested, quote: _Quote) -> str:
    command = quote(tests.command) + ("" if tests.folder == "." else f" in {quote(tests.folder)}")
    if tests.ending is None:
        return f"Tests: {command} was not witnessed on exactly this tree. {quote(tests.reason)}".rstrip()
    how = "passed" if tests.status is Status.PASSED else f"last failed, with status {tests.ending.exit_code},"
    return f"Tests: {command} {how} on exactly this tree, in run {tests.ending.run[:12]}."


def _unwitnessed(file: ReviewedFile, quote: _Quote) -> str:
    stretches = [str(first) if first == last else f"{first}-{last}" for first, last in file.unwitnessed]
    return f"{quote(file.path)} ({_some(stretches, _MOST_STRETCHES) or 'binary'})"


def _some(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def _code(text: str) -> str:
    """A forge makes no mention or reference of what is in code, and a character reference is never markup."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return f"<code>{_MARKUP.sub(lambda match: f'&#{ord(match[0])};', shown)}</code>" if text else ""
