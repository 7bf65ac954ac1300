"""Everything in a run that can be quoted, with who wrote it."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePosixPath

from firsthand_proto.events import Standing
from firsthand_reconciler.checks.environment import environment_units
from firsthand_reconciler.records.values import commands_of, leaves, parsed
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.result import Row, Status
from firsthand_reconciler.units import MODEL_KINDS, EventRef, Kind, Place

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_STRAIGHT = str.maketrans("“”„‘’", '"""\'\'')


class Source(Enum):
    ACTION = auto()  # a process or a file that the environment witness saw, and how it names it
    CALL = auto()  # a whole call, as the model witness saw the model make it
    CONTENT = auto()  # the workspace's diff
    AGENT = auto()
    HARNESS = auto()
    PROMPT = auto()


@dataclass(frozen=True, slots=True)
class Passage:
    source: Source
    kind: str
    text: str  # normalised
    event: EventRef | None = None
    place: Place | None = None
    contradicted: bool = False


def normalised(text: str) -> str:
    """Evens out only what copying changes: spacing, colour codes, the shape of quotation marks."""
    text = _COLOUR_CODES.sub("", text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_STRAIGHT)
    return " ".join(text.split())


def passages(report: Report) -> list[Passage]:
    """In the order of the run, and then the environment's."""
    disowned = {finding.row for finding in report.audit.findings if finding.kind == "never_ran"}
    doubted = {finding.row for finding in report.audit.findings}
    found = [
        passage
        for index, row in enumerate(report.audit.timeline)
        for passage in _of_row(row, doubted=index in doubted, ran=index not in disowned)
    ]
    return [*found, *_of_environment(report)]


def _of_row(row: Row, *, doubted: bool, ran: bool) -> Iterator[Passage]:
    heard, unit = row.witnessed, row.unit
    place = unit.place if unit else None
    if heard:
        source = _author(heard.kind)
        for text in _spellings(heard.text, heard.tool if heard.kind is Kind.TOOL_INPUT else None):
            yield Passage(
                source, heard.kind, text, heard.event, place, doubted and source is not Source.AGENT
            )
        if heard.kind is Kind.TOOL_INPUT and ran:
            asked = [heard.text, *commands_of(heard.tool, heard.arguments)]
            yield from (Passage(Source.CALL, heard.kind, normalised(t), heard.event, place) for t in asked)
    if unit:
        contradicted = doubted or row.status is Status.CONTRADICTED
        # What the record falsely gives to the model is the harness's writing.
        source = Source.HARNESS if contradicted else _author(unit.kind)
        texts = [unit.output or "", *(copy.text for copy in unit.copies if copy.text != unit.text)]
        texts += [] if heard and heard.text == unit.text else [unit.text]
        for text in _each_once(spelling for each in texts for spelling in _spellings(each)):
            yield Passage(source, unit.kind, text, None, place, contradicted)


def _author(kind: Kind) -> Source:
    if kind in MODEL_KINDS:
        return Source.AGENT
    return Source.PROMPT if kind in (Kind.SYSTEM_PROMPT, Kind.USER_TEXT) else Source.HARNESS


def _spellings(text: str, tool: str | None = None) -> list[str]:
    """A reader quotes what a JSON string says, as readily as how it is escaped."""
    inner = leaves(parsed(text)) if text.lstrip().startswith(("{", "[")) else ()
    return _each_once([text, *(leaf for leaf in inner if isinstance(leaf, str)), tool or ""])


def _of_environment(report: Report) -> Iterator[Passage]:
    if report.manifest is None:
        return
    for unit in environment_units(report.evidence.events(Standing.ENVIRONMENT)):
        fields = unit.to_json()
        names = [unit.text, fields.get("path") or "", *_command_lines(fields.get("argv") or [])]
        if fields.get("exit_code") is not None:
            names.append(f"exit status {fields['exit_code']}")
        yield from (Passage(Source.ACTION, unit.kind, name, unit.event) for name in _each_once(names))
        if diff := fields.get("diff"):
            content = re.sub(r"(?m)^[-+ ]", "", diff)
            yield from (
                Passage(Source.CONTENT, unit.kind, t, unit.event) for t in _each_once([diff, content])
            )


def _command_lines(argv: list[str]) -> Iterator[str]:
    for words in (argv, [PurePosixPath(argv[0]).name, *argv[1:]]) if argv else ():
        yield from (" ".join(words), shlex.join(words))


def _each_once(texts: Iterable[str]) -> list[str]:
    return [text for text in dict.fromkeys(map(normalised, texts)) if text]
