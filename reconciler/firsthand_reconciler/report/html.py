"""The report as one self-contained page.

Three things keep an agent's text inert: the template escapes every value, the script never writes
markup, and the page's policy lets nothing load and nothing but that script run.
"""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files

import jinja2
from markupsafe import Markup

from firsthand_proto.events import Event
from firsthand_proto.text import format_time
from firsthand_reconciler.report import terminal
from firsthand_reconciler.report.diff import shortened, word_diff
from firsthand_reconciler.report.report import Report, heading, reconciler_version
from firsthand_reconciler.result import UNEXPLAINED, Row, Status
from firsthand_reconciler.units import MODEL_KINDS, EventRef, Unit, Witnessed

_PAGE = files(__package__) / "page"
_POLICY = "default-src 'none'; base-uri 'none'; style-src '{style}'; script-src '{script}'"
# What a browser would hide, reorder the text by, or be unable to encode.
_INVISIBLE = re.compile(
    "\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(time=format_time, shortened=shortened, readable=_readable)
    style, script = ((_PAGE / name).read_text("utf-8") for name in ("report.css", "report.js"))
    findings_by_row = defaultdict(list)
    for number, finding in enumerate(report.audit.findings, 1):
        findings_by_row[finding.row].append((number, finding))
    cited = _cited(report)
    return environment.from_string((_PAGE / "report.html").read_text("utf-8")).render(
        report=report,
        audit=report.audit,
        style=Markup(style),
        script=Markup(script),
        policy=_POLICY.format(style=_digest(style), script=_digest(script)),
        not_checked=terminal.not_checked(report),
        excused=terminal.excused(report),
        watermark=terminal.watermark(report),
        unexplained=[gap for gap in report.audit.gaps if gap.kind == UNEXPLAINED],
        other_gaps=[gap.message for gap in report.audit.gaps if gap.kind != UNEXPLAINED],
        describing_lines=terminal.describing_lines(report),
        listed=terminal.listed_by_rule(report),
        findings_by_row=findings_by_row,
        kinds=sorted({unit.kind for row in report.audit.timeline if (unit := row.unit or row.witnessed)}),
        cited=cited,
        events=list(_events(report, cited)),
        version=reconciler_version(),
        heading=heading,
        other_side=terminal.other_side,
        word_diff=word_diff,
        record_author=_record_author,
        model_kinds=MODEL_KINDS,
    )


def _visible(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), value)


def _readable(unit: Unit | Witnessed) -> str:
    """A call's arguments one to a line, without JSON's escapes."""
    if not isinstance(unit.arguments, dict) or not unit.arguments:
        return unit.text
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in unit.arguments.items()
    )


def _record_author(row: Row) -> str:
    """Words that the record gives to the model are the harness's until a witness has heard them."""
    heard = row.witnessed is not None and row.status in (Status.CORROBORATED, Status.EXCUSED)
    return "model" if heard and row.unit and row.unit.kind in MODEL_KINDS else "harness"


def _cited(report: Report) -> dict[EventRef, int | None]:
    """Every event that the page links to, and the first row that does."""
    cited: dict[EventRef, int | None] = {}
    for index, row in enumerate(report.audit.timeline):
        heard = [row.witnessed.event] if row.witnessed else []
        for event in (*heard, *(event for seen in row.environment for event in seen.events)):
            cited.setdefault(event, index)
    for finding in report.audit.findings:
        if finding.event:
            cited.setdefault(finding.event, finding.row)
    unexplained = (gap.event for gap in report.audit.gaps if gap.kind == UNEXPLAINED)
    for named in filter(None, (*unexplained, *(listed.event for listed in report.audit.listed))):
        cited.setdefault(named, None)
    return cited


def _events(report: Report, cited: dict[EventRef, int | None]) -> Iterator[tuple[EventRef, Event | None]]:
    """None stands for an event that a finding names and the ledger lacks."""
    found = {
        reference: event._replace(payload=None)
        for writer, chain in report.evidence.chains.items()
        for event in chain
        if (reference := EventRef(writer, event.seq)) in cited
    }
    for reference in sorted(cited, key=lambda each: (each.writer, each.seq)):
        yield reference, found.get(reference)


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(sha256(text.encode()).digest()).decode()
