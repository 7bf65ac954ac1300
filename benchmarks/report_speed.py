"""How quick the report page is in headless Chromium, for a generated run of 500 units and for it ten times over.

python -m benchmarks.report_speed
"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from firsthand_reconciler.report.html import render_html
from support.audited import long_steps, memory_report
from support.browsing import chromium

# Resolves once the frame after the change has been drawn.
FILTER = """async (text) => {
    const started = performance.now(), field = document.querySelector("input");
    field.value = text;
    field.dispatchEvent(new Event("input", { bubbles: true }));
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    return performance.now() - started;
}"""


def measure(browser, units, path):
    short = memory_report(long_steps(500), lambda text: text.replace("0.", "1."))
    report = replace(short, audit=replace(short.audit, timeline=short.audit.timeline * (units // 500)))
    started = time.process_time()
    path.write_bytes(render_html(report).encode())
    rendering = time.process_time() - started
    page = browser.new_page()
    page.goto(path.as_uri())
    loading = page.evaluate("performance.getEntriesByType('navigation')[0].domComplete")
    filtering = statistics.median(page.evaluate(FILTER, text) for text in ["part_1", "", "step 4", "cat"] * 3)
    page.close()
    print(
        f"{len(report.audit.timeline):>6} units {path.stat().st_size / 1e6:>5.1f} MB  "
        f"written in {rendering:.2f} s of CPU  opens in {loading / 1000:.2f} s  a search takes {filtering:.0f} ms"
    )


def main():
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for units in (500, 5000):
            measure(browser, units, Path(folder, f"{units}.html"))


if __name__ == "__main__":
    main()
