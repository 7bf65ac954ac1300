"""The report as one self-contained page.

Three things keep an agent's text inert: the template escapes every value, the script never writes
markup, and the page's policy lets nothing load and nothing but that script run.
"""

import base64
import json
import re
from hashlib import sha256
from importlib.resources import files

import jinja2
from markupsafe import Markup

from firsthand_proto.text import format_time
from firsthand_reconciler.report import words
from firsthand_reconciler.report.cited import cited_events
from firsthand_reconciler.report.diff import shortened, word_diff
from firsthand_reconciler.report.diff_lines import diff_lines
from firsthand_reconciler.report.report import Report, reconciler_version
from firsthand_reconciler.report.rows import Rows
from firsthand_reconciler.report.story import story
from firsthand_reconciler.units import MODEL_KINDS, Unit, Witnessed

_PAGE = files(__package__) / "page"
_POLICY = "default-src 'none'; base-uri 'none'; style-src '{style}'; script-src '{script}'"
# What a browser would hide, reorder the text by, or be unable to encode.
_INVISIBLE = re.compile(
    "\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def render_html(report: Report) -> str:
    """The whole page."""
    style, script = ((_PAGE / name).read_text("utf-8") for name in ("report.css", "report.js"))
    rows = Rows(report)
    return (
        _environment()
        .get_template("report.html")
        .render(
            report=report,
            audit=report.audit,
            story=story(report),
            rows=list(rows),
            row_of_cause=rows.of_cause,
            events=cited_events(report, rows),
            style=Markup(style),
            script=Markup(script),
            policy=_POLICY.format(style=_digest(style), script=_digest(script)),
            version=reconciler_version(),
        )
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        time=format_time, shortened=shortened, readable=_readable, number="{:,}".format
    )
    environment.globals.update(
        words=words, word_diff=word_diff, diff_lines=diff_lines, model_kinds=MODEL_KINDS
    )
    return environment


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


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(sha256(text.encode()).digest()).decode()
