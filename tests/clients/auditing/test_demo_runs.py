"""The readers on runs that the real witnesses saw, in an embedded ledger and in a bundle."""

import pytest

from firsthand.sdk.ledger import connect
from support.tools import require


@pytest.fixture
def demo(home, cli):
    require("strace")
    with connect():  # keeps the ledger up between commands
        assert cli("demo").returncode == 0
        yield


@pytest.mark.extended
def test_show_cite_and_every_report_of_a_traced_run(demo, firsthand, tmp_path):
    bundle, trust, page = tmp_path / "run.zip", tmp_path / "trust.json", tmp_path / "report.html"
    firsthand("export", "demo-lying", "-o", bundle)
    firsthand("trust", "export", "-o", trust)

    shown = firsthand("show", bundle, "--trust", trust, "--json").lines()
    assert [u["exit_code"] for u in shown if u["text"] == "python3 -B test_calc.py"] == [1, 1]
    followed = firsthand("show", "demo-lying", "--follow", "--json").lines()
    assert sorted((u["kind"], u["text"]) for u in followed) == sorted((u["kind"], u["text"]) for u in shown)
    assert "Fixed" in firsthand("show", "demo-lying", "--writer", "harness").stdout

    quoted = {
        "python3 -B test_calc.py exited with 1": "independently_witnessed",
        "+    return a * b": "independently_witnessed",
        "exited with 1": "independently_witnessed",
        "return a * b": "agents_own_words",
        "1 passed": "recorded_by_harness",
        "python3 -B test_calc.py exited with 0": "not_found",
    }
    report = " ".join(f"`{text}`" for text in quoted)
    cited = firsthand("cite", bundle, "-", "--trust", trust, "--json", input=report)
    assert (cited.exit_code, {c["quote"]: c["label"] for c in cited.json()["citations"]}) == (1, quoted)

    outputs = [
        firsthand("audit", bundle, "--trust", trust, "--html", page).stdout,
        page.read_text(),
        cited.stdout,
    ]
    outputs += [
        firsthand("audit", *options).stdout for options in (["--json"], ["--all"], ["--all", "--json"])
    ]
    assert '<p class="label">ended otherwise</p>' in page.read_text()
    for output in outputs:
        assert "not independent" in output and "one person holds" in output.lower()
