"""Deep links and print, in a second browser."""

import json
import subprocess
import sys

import pytest
from pypdf import PdfReader

from firsthand_reconciler.report.html import render_html
from support.audited import long_steps, memory_report
from support.harnesses import install
from support.tools import PROJECT, TOOLS, loopback_only, require

pytestmark = [pytest.mark.extended, pytest.mark.timeout(1200)]

TARGETS = ["row-152", "finding-1", "event-model-102"]


def test_links_lead_to_their_headings_and_folded_texts_are_printed_whole(tmp_path):
    require("micromamba")
    programs = install.from_conda_forge(TOOLS / "firefox", "firefox", "geckodriver")
    steps = long_steps(210)
    steps[1] = ("Reading the log.", "cat log", "".join(f"entry-{number}\n" for number in range(90)))
    report = memory_report(steps, lambda text: text.replace("Step 50.", "Step 5."))
    page, pdf = tmp_path / "report.html", tmp_path / "report.pdf"
    page.write_text(render_html(report))

    argv = loopback_only([sys.executable, "-m", "support.firefox", programs, page, pdf, *TARGETS])
    environment = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    done = subprocess.run(argv, cwd=PROJECT, env=environment, stdout=subprocess.PIPE, check=True)

    assert json.loads(done.stdout) == [[target, True] for target in TARGETS]
    printed = "".join(sheet.extract_text() for sheet in PdfReader(pdf).pages)
    assert [
        text for text in ("Contradicted", "entry-89", "Step 69.", "Events rehashed") if text not in printed
    ] == []
