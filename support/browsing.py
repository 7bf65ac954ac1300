"""Pages in a real browser, offline."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.tools import require

OFFLINE = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
LAPTOP = {"width": 1366, "height": 657}
PHONE = {"width": 390, "height": 844}


@contextmanager
def chromium():
    """While it is open, this thread can run no other event loop."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=OFFLINE)
        yield browser
        browser.close()


@contextmanager
def opener(browser, folder):
    """Yields what opens a page's text, and fails if a page loaded anything or complained."""
    path, pages, trouble = folder / "page.html", [], []

    def open_page(html, address="", **options):
        path.write_bytes(html.encode())
        pages.append(page := browser.new_page(**{"viewport": LAPTOP} | options))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url)
        )
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []
