"""The report page, in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from firsthand_reconciler.report.html import render_html
from support.audited import HOSTILE, OFFLINE, STEPS, flatter, long_steps, memory_report
from support.tools import require


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, and fails the test if the page loads anything or complains."""

    def open_report(report, edit=lambda html: html, **options):
        path = tmp_path / "report.html"
        path.write_bytes(edit(render_html(report)).encode())
        pages.append(page := browser.new_page(**options))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url)
        )
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.goto(path.as_uri())
        return page

    expect.set_options(timeout=30_000)
    pages, trouble = [], []
    yield open_report
    for page in pages:
        page.close()
    assert trouble == []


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
    expect(page.locator(".follow")).to_be_hidden()
    assert page.pdf().startswith(b"%PDF")


def test_a_finding_deep_in_a_long_run_is_scrolled_to(opened):
    page = opened(memory_report(long_steps(900), lambda text: text.replace("Step 290.", "Step 29.")))
    page.get_by_role("link", name="See it in the timeline").click()
    expect(page.locator(".row.flagged")).to_be_in_viewport(ratio=0.9)
