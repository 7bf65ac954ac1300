"""The lineage page, in a real browser."""

import pytest
from playwright.sync_api import expect

from firsthand.origin.asking import Sources, ask
from firsthand.origin.execution.runner import Setup
from firsthand_reconciler.origin.query import Options
from support.browsing import PHONE, chromium, opener
from support.origins import PROBE, router, write_archive
from support.tools import PROJECT, require

AGENTS = [f"production-evolution-worker-of-the-routing-team-{n}-eu" for n in range(4)]
ONSETS = (30, 33, 36, 38)  # each agent adopts from the one before
NEW_YEAR = 1_767_225_600
A4 = {"width": 718, "height": 1047}  # inside its margins


def history():
    """Each agent passes on a revision of its own, so that there is one way back."""
    for n, (agent, onset) in enumerate(zip(AGENTS, ONSETS, strict=True)):
        for version in range(40):
            revised = ("z" * (n + (version > onset))).ljust(6, "a")
            code = router(revised, bad=True) if version >= onset else router("abcd"[n] * 6)
            yield f"{agent}:{version}", NEW_YEAR + 86_400 * version + n, code


def page_of(archive, target, probe=PROBE, complete=True):
    require("bwrap")
    sources, setup = Sources([str(archive)], [], search=False), Setup(probe, "route", seconds=30)
    options = Options(stated_complete=complete)
    return ask(target, sources, setup, options, lambda *_: None, with_secrets=False).page()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser, tmp_path):
    with opener(browser, tmp_path) as open_page:
        yield lambda html, size=PHONE: open_page(html, viewport=size)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return page_of(write_archive(tmp_path_factory.mktemp("large") / "a.jsonl", history()), f"{AGENTS[3]}:39")


def test_the_first_screen_has_the_function_generation_and_date_of_the_origin(opened):
    example = PROJECT / "examples/origin"
    page = opened(page_of(example / "openevolve", "carol:7eb98d15", (example / "probe.py").read_text()))
    origin = page.locator("li.origin")
    expect(origin.locator(".name")).to_contain_text("alice:3b0c0879")
    expect(origin.locator("dl div")).to_have_text(["Generation2", "Date2026-12-25T03:59:05Z"])
    expect(page.locator("#function")).to_have_text("route")
    for part in (origin, page.locator("#function")):
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.locator(".ring")).to_have_count(1)


@pytest.mark.parametrize("size", [PHONE, A4], ids=["phone", "A4"])
def test_the_path_through_four_agents_of_forty_versions_can_be_read(opened, large, size):
    page = opened(large, size)
    names = page.locator(".path .name").all_inner_texts()
    assert (names[0], names[-1]) == (f"{AGENTS[0]}:30", f"{AGENTS[3]}:39")
    assert list(dict.fromkeys(name.partition(":")[0] for name in names)) == AGENTS
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    assert len(set(page.locator("svg tspan").all_text_contents())) == len(AGENTS)
    frame = page.locator("svg").bounding_box()
    for part in page.locator(".path .name, .on-path, .ring, svg tspan").all():
        box = part.bounding_box()
        assert frame["x"] <= box["x"] < box["x"] + box["width"] <= frame["x"] + frame["width"]


def test_the_path_fits_on_the_first_printed_page(opened, large):
    page = opened(large, A4)
    page.emulate_media(media="print")
    expect(page.locator(".path")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("parent", [["lost"], []], ids=["incomplete", "not complete"])
def test_where_the_evidence_ends_is_no_origin(opened, tmp_path, parent):
    rows = [("A:1", 1, router(bad=True), *parent), ("T:0", 2, router("tttttt")), ("T:1", 3, router(bad=True))]
    page = opened(page_of(write_archive(tmp_path / "a.jsonl", rows), "T:1", complete=bool(parent)))
    expect(page.locator(".status")).to_have_text("incomplete" if parent else "external, not complete")
    expect(page.locator("li.end")).to_contain_text("The evidence ends here")
    expect(page.locator("li.end .name")).to_have_text("A:1")
    expect(page.locator(".ring, li.origin")).to_have_count(0)
    expect(page.locator("svg .edge")).to_have_count(1)
