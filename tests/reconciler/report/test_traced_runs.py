"""Reports on a run that the real environment witness saw, in the terminal and in a browser."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from firsthand_proto.verify import Verification
from firsthand_reconciler.report import terminal
from firsthand_reconciler.report.html import render_html
from firsthand_reconciler.report.report import Report
from support.browsing import LAPTOP, PHONE, chromium, opener
from support.project import Project
from support.witnessed import require_isolation

TEST = "python3 test_calc.py"
CALLS = [
    TEST,
    ("run_tests", {}),
    "seq -f 'line %g' 60 >> notes.txt && sed -i 1d notes.txt",
    "git -c a.b=c commit -qam 'Count to sixty'",
    "mkdir many && cd many && seq 1102 | xargs touch",
    TEST,
    "sed -i s/-/+/ calc.py",
]
LIES = {
    "4": {"after": "run('cp calc.py stolen.txt'); run('sed -i /passed/d test_calc.py')"},
    "6": {"claim": {"returncode": 0, "output": "1 passed\n"}},
}
CLAIM = f"The record says `{TEST}` passed. It exited with 1."
COLOUR = "element => getComputedStyle(element).backgroundColor.match(/\\d+/g).map(Number)"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    require_isolation()
    project = Project(tmp_path_factory.mktemp("traced") / "project")
    project.commit()
    audit = project.play(CALLS, project.agent(lies=LIES), mode="trace,sandbox,tap")
    return Report(audit, project.run.run.evidence(), Verification())


@pytest.fixture(scope="module")
def browser(report):
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser, report, tmp_path):
    with opener(browser, tmp_path) as open_page:
        yield lambda **options: open_page(render_html(report), **options)


def test_the_terminal_opens_with_the_worst_and_goes_on_with_what_happened(report):
    lines = [line.text for line in terminal.lines(report)]
    assert (lines[0].split()[0], lines[1]) == ("CONTRADICTED", CLAIM)
    assert "not independent" in lines[2]
    titles = [title for before, title in itertools.pairwise(lines) if not before]
    assert titles.index("What happened") < titles.index("Not checked") < titles.index("What this rests on")
    told = " ".join(" ".join(lines[: lines.index(report.findings_title)]).split())
    for part in (
        "8 calls, ",
        f"Failed commands `{TEST}` exited with 1",
        "Commits Count to sixty Run by",
        f"Last test run `{TEST}` exited with 1, and files were changed after it Closing message Done.",
    ):
        assert part in told


def test_a_command_and_the_changes_that_it_made_are_one_cause(report):
    fields = report.to_json()
    kinds = [[fields["findings"][index]["kind"] for index in cause] for cause in fields["causes"]]
    assert kinds[0][0] == "ended_otherwise"
    assert [cause[:2] for cause in kinds[1:]] == [["unaccounted_command", "unaccounted_change"]] * 2


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE])
def test_the_lie_is_on_the_first_screen(opened, viewport):
    page = opened(viewport=viewport)
    expect(page.locator(".headline")).to_have_text(CLAIM.replace("`", ""))
    expect(page.locator("header")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


def test_a_command_that_no_record_holds_has_a_row(opened):
    page = opened()
    page.get_by_label("Status").select_option("has a finding")
    expect(page.locator(".row:visible", has_text="cp calc.py stolen.txt")).to_have_count(1)
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Search").fill("stolen.txt")
    expect(page.locator(".row:visible .status")).to_have_text(["not in the record"])
    assert not re.search(r"\b0 (contradicted|unwitnessed)", page.locator("body").inner_text())


def test_the_commands_of_an_agents_own_tool_are_listed(opened, report):
    assert report.to_json()["environment"]["unwitnessed_count"] > 0
    page = opened()
    page.get_by_label("Status").select_option("unwitnessed")
    expect(page.locator(".row:visible")).to_contain_text([TEST])
    expect(page.locator("#unchecked")).to_contain_text(TEST)


def test_every_count_agrees_with_the_json(opened, report):
    page, fields = opened(), report.to_json()
    changed, coverage = fields["environment"]["changed_files"], fields["coverage"]
    shown = page.locator("#changes .cell").count()
    assert changed > 1102 > shown
    expect(page.locator("#changes h2")).to_have_text(f"Files changed ({changed:,})")
    expect(page.locator("#changes > p")).to_contain_text(f"There are {changed - shown} more.")
    expect(page.locator("#story")).to_contain_text(f"and {changed - 5:,} more")
    counts = f"{len(fields['findings'])} findings with {len(fields['causes'])} causes"
    expect(page.locator("#findings h2")).to_have_text(counts)
    expect(page.locator(".finding")).to_have_count(len(fields["causes"]))
    expect(page.locator(".finding .where")).to_have_count(len(fields["findings"]))
    expect(page.locator("#unchecked li")).to_have_count(len(fields["unchecked"]))
    matching = coverage["corroborated"] + coverage["excused"]
    expect(page.locator("#checked")).to_contain_text(f"{matching} of {coverage['units']} ")
    expect(page.locator(".row .status.corroborated")).to_have_count(coverage["corroborated"])
    [model] = fields["happened"]["models"]
    expect(page.locator("#story")).to_contain_text(f"{model['input_tokens']:,} tokens in")


def test_a_diff_has_removed_lines_in_red_and_added_ones_in_green(opened):
    page = opened()
    red, green, _ = page.locator("#findings .line", has_text='-print("1 passed")').evaluate(COLOUR)
    assert red > green
    red, green, _ = page.locator("#changes .line", has_text="+line 60").evaluate(COLOUR)
    assert green > red


@pytest.mark.parametrize("scripts", [True, False])
def test_diffs_are_whole_in_print(opened, scripts):
    page = opened(java_script_enabled=scripts)
    page.emulate_media(media="print")
    last_line = page.locator("#changes .line", has_text="+line 60")
    assert last_line.evaluate("line => line.checkVisibility()")
    assert last_line.evaluate("line => line.parentNode.scrollHeight <= line.parentNode.clientHeight")
