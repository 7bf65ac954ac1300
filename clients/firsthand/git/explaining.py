"""Says why a line is there: the step that wrote it, and what had been said before that step."""

from collections.abc import Iterator, Sequence

from firsthand.git.blaming import BlamedLine
from firsthand_reconciler.result import Row
from firsthand_reconciler.units import Kind


def reasons(line: BlamedLine) -> Iterator[tuple[str, str]]:
    """Headings with their texts, which are not masked. All are what the model witness saw."""
    if line.run is None or line.step is None:
        return
    before = line.run.report.audit.timeline[: line.step.row]
    if prompt := _last(before, Kind.USER_TEXT):
        yield "The prompt", prompt
    answered = [index for index, row in enumerate(before) if _last([row], Kind.TOOL_RESULT, Kind.USER_TEXT)]
    if said := _last(before[max(answered, default=0) :], Kind.MODEL_TEXT):
        yield "The model said", said
    yield f"Step {line.step.number}", f"{line.step.tool}: {line.step.summary}"


def _last(rows: Sequence[Row], *kinds: Kind) -> str | None:
    seen = (row.witnessed for row in reversed(rows))
    return next((each.text for each in seen if each and each.kind in kinds and each.text.strip()), None)
