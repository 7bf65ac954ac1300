"""The report page, in a real browser."""

import pytest
from playwright.sync_api import expect

from firsthand_reconciler.report.html import render_html
from support.audited import HOSTILE, STEPS, flatter, long_steps, memory_report
from support.browsing import LAPTOP, PHONE, chromium, opener

BELOW_THE_BAR = """element => element.getBoundingClientRect().top
    >= document.querySelector(".pinned").getBoundingClientRect().bottom"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser, tmp_path):
    with opener(browser, tmp_path) as open_page:
        yield lambda report, edit=lambda html: html, **options: open_page(
            edit(render_html(report)), **options
        )


@pytest.fixture(scope="module")
def long_report():
    """Row 302 is false, and far taller than a screen. Row 451 holds a word deep in a folded text."""
    steps = long_steps(600)
    steps[100] = ("Step 100.\n" + "".join(f"thought {number}\n" for number in range(25)) * 4, "ls", "a")
    steps[149] = ("Step 149.", "cat log", "a dull line\n" * 90 + "the Needle (here)\n" + "more\n" * 9)
    return memory_report(
        steps, lambda text: text.replace("thought 7", "whim 7").replace("Step 190.", "Step 19.")
    )


def test_filtering_and_following_a_finding(opened):
    page = opened(memory_report(lie=flatter))
    rows = page.locator(".row:visible")
    expect(page.locator("h1")).to_have_text("Contradicted")
    expect(page.locator("#finding-1 del")).to_have_text(["12", "passed"])
    expect(page.locator("#finding-1 ins")).to_have_text(["10", "failed"])
    expect(rows).to_have_count(8)

    page.get_by_label("Status").select_option("has a finding")
    expect(rows).to_have_count(1)
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Kind").select_option("tool input")
    expect(rows).to_have_count(2)
    page.get_by_label("Search").fill("IS GREEN")
    expect(page.locator("#shown")).to_have_text("1 of 8 rows")

    page.get_by_role("link", name="See it in the timeline").click()  # to a row that the filters hide
    row = page.locator(".row.flagged")
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport()
    row.get_by_role("link", name="model #3").click()
    expect(page.locator("#event-model-3")).to_be_in_viewport()
    expect(page.locator("#event-model-3")).to_contain_text("model.request")


def test_the_keyboard_alone_gets_around(opened):
    page = opened(memory_report(lie=flatter))
    for key, focused in [("j", "#row-1"), ("j", "#row-2"), ("k", "#row-1"), ("n", "#row-4"), ("/", "input")]:
        page.keyboard.press(key)
        expect(page.locator(focused)).to_be_focused()
    page.keyboard.type("noting\n")
    expect(page.locator("#row-5")).to_be_focused()


def test_lines_are_coloured_by_who_wrote_them(opened):
    page = opened(memory_report(lie=lambda text: text.replace("Noting it.", "Invented.")))
    authors = page.eval_on_selector_all(
        ".row", "rows => rows.map(r => [...r.children].map(c => c.classList[1]))"
    )
    assert authors[1][1:] == ["by-model", "by-model"]
    assert authors[3][1:] == ["by-harness", "by-harness"]
    assert authors[4][1:] == ["by-harness", "by-model"]


def test_an_agents_markup_stays_text_even_without_the_policy(opened):
    steps = [(HOSTILE, "ls", HOSTILE * 9), STEPS[-1]]
    name = HOSTILE.replace("\0", "").replace("\ud83d", "")
    report = memory_report(
        steps, lambda text: text.replace("owned", "<b>x</b>"), name=name, labels={name: name}
    )
    page = opened(report, lambda html: html.replace("Content-Security-Policy", "X-Nothing", 1))
    assert page.title().startswith("Contradicted")
    assert (page.locator("script").count(), page.locator("img, .text b").count()) == (1, 0)
    shown = page.locator("#row-2 .cell").nth(1).inner_text()
    assert "<script>document.title='owned'</script>" in shown and "{{ 7*7 }}" in shown
    assert "\\x1b[2J" in shown and "\\u202e" in shown


def test_it_reads_without_scripts_on_a_phone_and_in_print(opened):
    page = opened(
        memory_report(lie=flatter), java_script_enabled=False, viewport={"width": 380, "height": 700}
    )
    expect(page.locator(".row:visible")).to_have_count(8)
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    page.emulate_media(media="print")
    expect(page.locator(".finding .follow")).to_be_hidden()
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE])
def test_the_first_screen_has_the_verdict_the_claim_and_the_truth(opened, viewport):
    wordy = [("Running the suite.", "pytest -q", "a long line\n" * 300 + "10 failed\n" * 300), STEPS[-1]]
    report = memory_report(
        wordy, lambda text: text.replace("10 failed\n", "12 passed\n"), name="long name " * 20
    )
    page = opened(report, viewport=viewport)
    for text in ("Contradicted", "12 passed", "10 failed"):
        expect(page.locator("header").get_by_text(text)).to_be_in_viewport(ratio=1)


def test_a_search_from_the_middle_shows_its_match_opened_and_marked(opened, long_report):
    page = opened(long_report, address="#row-300")
    page.keyboard.press("/")
    page.keyboard.type("needle (HERE")
    expect(page.locator("#row-451 mark")).to_have_text("Needle (here")
    expect(page.locator("#row-451 mark")).to_be_in_viewport(ratio=1)
    page.get_by_label("Search").fill("model")
    expect(page.locator("#shown")).to_have_text("0 of 602 rows")
    page.get_by_label("Search").fill("whim 7")
    assert "".join(page.locator("#row-302 mark").all_text_contents()) == "whim 7" * 4


def test_the_address_follows_the_keys_and_the_keys_follow_the_scrolling(opened, long_report):
    page = opened(long_report)
    for row in ("#row-302", "#row-572"):
        page.keyboard.press("n")
        expect(page.locator(row)).to_be_focused()
        assert page.url.endswith(row)
    page.evaluate("document.getElementById('row-560').scrollIntoView()")
    page.keyboard.press("j")
    assert page.url.rpartition("#")[2] in ("row-559", "row-560")


def test_a_finding_leads_to_the_heading_of_its_row_and_to_what_its_event_holds(opened, long_report):
    page = opened(long_report)
    page.locator("#finding-1").get_by_role("link", name="See it in the timeline").click()
    expect(page.locator("#row-302 h3")).to_be_in_viewport(ratio=1)
    assert page.locator("#row-302 h3").evaluate(BELOW_THE_BAR)
    page.locator("#finding-2 .where a").click()
    expect(page.locator(".event:focus .cell")).to_contain_text('"content": "Step 190."')
    expect(page.locator(".event:focus .cell")).to_be_in_viewport()


def test_going_back_with_the_tab_key_keeps_the_focus_clear_of_the_bar(opened, long_report):
    page = opened(long_report, address="#row-40")
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        assert page.locator(":focus").evaluate(BELOW_THE_BAR)
