"""Gemini CLI's shell results: the output, and under it a line for each fact about how the command ended."""

import re
from collections.abc import Iterator
from dataclasses import replace

from firsthand_reconciler.records.cuts import Cut, cut_copy
from firsthand_reconciler.records.values import with_copies
from firsthand_reconciler.units import Copy, Place, Unit

_RESULT = re.compile(
    r"(?:Output too large[^\n]*\n)?(?:<untrusted_context[^>\n]*>\n)?Output: (.*?)"
    r"((?:\n(?:Error|Exit Code|Signal|Background PIDs|Process Group PGID): [^\n]*){0,5})"
    r"(?:\n</untrusted_context>(?:\n\n(?:\[System\] |<hook_context>).*)?)?",
    re.DOTALL,
)
_EXIT_CODE = re.compile(r"\nExit Code: (-?\d{1,9})")
_ENDED_BADLY = re.compile(r"\n(Signal|Error): (?!\(none\))")
_END_CUT = re.compile(r"\n\.\.\. \[Tool output truncated to conserve memory[^\]\n]*\]\Z")  # with the facts
_CUT = re.compile(rf"\n\n\.\.\. \[[\d,.\s]+ characters omitted\] \.\.\.\n\n|{_END_CUT.pattern}")
_NO_OUTPUT = re.compile(r"|Command (exited with code|terminated by signal): \S+|Command cancelled by user\.")


def with_shell_details(unit: Unit, place: Place, shown: str | None) -> Unit:
    """The result with its output and exit code. `shown` is the second copy of the output, at `place`."""
    readings = [_read(unit, output, facts, place, shown) for output, facts in _splits(unit.text)]
    agreeing = (reading for reading in readings if all(copy.agrees for copy in reading.copies))
    return next(agreeing, readings[0] if readings else unit)


def _splits(text: str) -> Iterator[tuple[str, str]]:
    """A command may print lines that look like the facts, so each of those may still be output."""
    found = _RESULT.fullmatch(text)
    if found is None:
        return
    facts = found[2].split("\n")
    for start in range(1, len(facts) + 1):
        yield found[1] + "\n".join(facts[:start]), "\n".join(["", *facts[start:]])


def _read(unit: Unit, output: str, facts: str, place: Place, shown: str | None) -> Unit:
    output = "" if output == "(empty)" else output
    exit_code = None if _ENDED_BADLY.search(facts) or _END_CUT.search(output) else 0
    if stated := _EXIT_CODE.search(facts):
        exit_code = int(stated[1])
    unit = replace(unit, exit_code=exit_code, output=output)
    if shown is None:
        return unit
    if not output:
        return with_copies(unit, Copy(place, shown, bool(_NO_OUTPUT.fullmatch(shown.strip()))))
    full, sent = (_escaped(text.strip()) for text in (shown, output))
    return with_copies(unit, cut_copy(place, shown, Cut.whole(full), Cut.at(_CUT, sent)))


def _escaped(output: str) -> str:
    """As it is sent to the model, so that it cannot close its wrapper."""
    return output.replace("</untrusted_context>", "&lt;/untrusted_context&gt;")
