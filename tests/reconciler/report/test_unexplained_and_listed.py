import html
import tomllib
from dataclasses import replace

import pytest

from firsthand_reconciler.description.table import toml_lines
from firsthand_reconciler.report import terminal
from firsthand_reconciler.report.html import render_html
from firsthand_reconciler.result import Listed, Rule, unexplained
from firsthand_reconciler.units import EventRef
from support.audited import memory_report

PATHS = ['<b>a\\"b', "c\x1b\n"]
LONG = "reminder " * 4000
RULE = Rule("wrapper", "The harness adds this to a request.")


@pytest.fixture
def report():
    report = memory_report()
    gaps = [
        unexplained(f"Something wrote file {n}.", EventRef("model", 1), toml_lines("state", path=path))
        for n, path in enumerate([*PATHS, PATHS[0]])
    ]
    listed = [Listed(RULE, text, EventRef("model", 3)) for text in (LONG, "b", "b", "c", "<d>")]
    return replace(report, audit=replace(report.audit, gaps=tuple(gaps), listed=tuple(listed)))


def test_the_terminal_gives_lines_that_can_be_pasted_and_groups_what_is_listed(report):
    text = "\n".join(line.text for line in terminal.lines(report))
    assert all(f"  Something wrote file {n}." in text for n in range(3))
    pasted = text.partition("--rules FILE`.\n")[2].partition("\nAdded by")[0]
    assert tomllib.loads(pasted) == {"state": [{"path": path} for path in PATHS]}
    assert "5 × wrapper" in text and "b (2 times)" in text and "… and 1 more" in text and len(text) < 3000


def test_the_page_and_json_have_it_all(report):
    page = render_html(report)
    pasted = html.unescape(page.partition('<pre class="text rules">')[2].partition("</pre>")[0])
    assert tomllib.loads(pasted) == {"state": [{"path": path} for path in PATHS]}
    assert LONG in page and "&lt;d&gt;" in page and "<b>a" not in page
    assert 'href="#event-model-3"' in page and 'id="event-model-3"' in page
    assert report.to_json()["listed"][0]["text"] == LONG
