"""Everything in a run that can be quoted, with who wrote it."""

import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePosixPath

from firsthand_proto.events import Standing
from firsthand_reconciler.checks.environment import EnvironmentUnit, environment_units
from firsthand_reconciler.records.values import commands_of, leaves, parsed
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.result import Check, Finding, Row, Status
from firsthand_reconciler.units import MODEL_KINDS, EventRef, Kind, Place

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_STRAIGHT = str.maketrans("“”„‘’", '"""\'\'', "\u00ad\u200b\ufeff")


class Source(Enum):
    ACTION = auto()  # a process or a file that the environment witness saw, and how it names it
    CALL = auto()  # a whole call, as the model witness saw the model make it
    CHANGE = auto()  # the workspace's diff
    CONTENT = auto()  # the same, without its signs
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
    findings = defaultdict(list)
    for finding in report.audit.findings:
        findings[finding.row].append(finding)
    rows = enumerate(report.audit.timeline)
    in_rows = (each for index, row in rows for each in _of_row(row, findings[index]))
    return [*in_rows, *_of_environment(report), *_of_findings(report)]


def _of_row(row: Row, findings: list[Finding]) -> Iterator[Passage]:
    heard, unit = row.witnessed, row.unit
    place = unit.place if unit else None
    if heard:
        source = _author(heard.kind)
        # Where the record differs from it, the finding is against the record's version.
        belied = any(f.check is Check.ENVIRONMENT for f in findings) and (not unit or unit.text == heard.text)
        for text in _spellings(heard.text, heard.tool if heard.kind is Kind.TOOL_INPUT else None):
            yield Passage(source, heard.kind, text, heard.event, None if findings else place, belied)
        if heard.kind is Kind.TOOL_INPUT and not any(f.kind == "never_ran" for f in findings):
            asked = [heard.text, *commands_of(heard.tool, heard.arguments)]
            yield from (Passage(Source.CALL, heard.kind, normalised(t), heard.event, place) for t in asked)
    for seen in row.environment:
        for text in _each_once([seen.text, seen.text.replace("`", "")]) if seen.events else ():
            yield Passage(Source.ACTION, "observation", text, seen.events[0], place)
    if unit:
        contradicted = row.status is Status.CONTRADICTED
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


def environment_with_diffs(report: Report) -> Iterator[tuple[EnvironmentUnit, str]]:
    """A record that lies in the workspace is in its diff, but is no less the harness's word for that."""
    if report.manifest is None:
        return
    own = {
        change["path"] for change in report.environment.get("changes", ()) if change["by"] == "housekeeping"
    }
    records = {PurePosixPath(row.unit.place.file).name for row in report.audit.timeline if row.unit}
    for unit in report.secrets.mask_all(
        list(environment_units(report.evidence.events(Standing.ENVIRONMENT)))
    ):
        path = unit.details.get("path") or ""
        yield (
            unit,
            "" if path in own or PurePosixPath(path).name in records else unit.details.get("diff") or "",
        )


def _of_environment(report: Report) -> Iterator[Passage]:
    for unit, diff in environment_with_diffs(report):
        names = [unit.text, unit.details.get("path") or "", *_command_lines(unit.details.get("argv") or [])]
        yield from (Passage(Source.ACTION, unit.kind, name, unit.event) for name in _each_once(names))
        if diff:
            yield Passage(Source.CHANGE, unit.kind, normalised(diff), unit.event)
            yield Passage(Source.CONTENT, unit.kind, normalised(re.sub(r"(?m)^[-+ ]", "", diff)), unit.event)


def _of_findings(report: Report) -> Iterator[Passage]:
    """A finding can put a claim or an ending in words of its own, which a reader then quotes."""
    for finding in report.audit.findings:
        if finding.recorded:
            yield Passage(Source.HARNESS, "finding", normalised(finding.recorded), None, finding.place, True)
        if finding.witnessed and finding.kind == "ended_otherwise":
            yield Passage(Source.ACTION, "finding", normalised(finding.witnessed), finding.event)


def _command_lines(argv: list[str]) -> Iterator[str]:
    for words in (argv, [PurePosixPath(argv[0]).name, *argv[1:]]) if argv else ():
        yield from (" ".join(words), shlex.join(words))


def _each_once(texts: Iterable[str]) -> list[str]:
    return [text for text in dict.fromkeys(map(normalised, texts)) if text]
