import json
import subprocess
import sys
import zipfile

import pytest

import firsthand
from support.origins import PROBE, RELAY, router, write_archive
from support.tools import CORPUS, PROJECT, loopback_only, require

EXAMPLE = PROJECT / "examples" / "origin"


@pytest.fixture
def origin(cli, tmp_path):
    require("bwrap")
    (tmp_path / "probe.py").write_text(PROBE)

    def query(rows, *more, target="T:2"):
        archive = ["--archive", write_archive(tmp_path / "archive.jsonl", rows)] if rows else []
        asked = ["--target", target, "--function", "route", "--probe", tmp_path / "probe.py"]
        return cli("origin", *archive, *asked, "--timeout", "30", *more)

    return query


def said(result):
    answer = json.loads(result.stdout)
    return result.returncode, answer["status"], answer["origin"]


def test_statuses_and_exit_codes(origin):
    assert said(origin(RELAY, "--json")) == (0, "external", {"agent": "A", "version": 1})
    assert said(origin(RELAY, "--json", target="X:1")) == (0, "local", None)
    tied = origin([(f"{agent}:v2", 1, router(bad=True)) for agent in "AT"], "--json", target="T:v2")
    assert said(tied) == (3, "ambiguous", None)
    assert json.loads(tied.stdout)["candidates"] == [{"agent": agent, "version": "v2"} for agent in "AT"]
    safe = origin(RELAY, "--json", target="T:0")
    assert (safe.returncode, safe.stdout) == (2, "")


def test_an_agents_text_stays_text(origin, tmp_path):
    hostile = "<script>\x1b[2J\ud800"
    rows = [(f"{hostile}:1", 1, f"# </pre><script>\x1b[2J\n{router(bad=True)}"), ("T:2", 2, router(bad=True))]
    result = origin(rows, "--html", tmp_path / "origin.html")
    page = (tmp_path / "origin.html").read_text()
    assert result.stdout.startswith("external") and "\x1b" not in result.stdout
    assert "<script" not in page and "&lt;script&gt;" in page and page.count('class="hop"') == 1


def test_an_import_shows_a_later_omission(origin, cli, common, tmp_path):
    assert cli("origin", "import", write_archive(tmp_path / "all.jsonl", RELAY)).returncode == 0
    withheld = origin([row for row in RELAY if row[0][0] != "A"], "--ledger", "lineage", "--json")
    assert said(withheld) == (3, "incomplete", None)
    assert {"A"} == {remark["agent"] for remark in json.loads(withheld.stdout)["missing"]}


def test_a_bundle_is_used_only_if_it_verifies(origin, cli, common, tmp_path):
    with firsthand.open_run("registry") as run:
        for label, created, code in RELAY:
            firsthand.Lineage(run).version(*label.split(":"), code, created=created)
    bundle, forged = tmp_path / "run.zip", tmp_path / "forged.zip"
    assert cli("export", "registry", "-o", bundle).returncode == 0
    backdated = [(label, 5 if label == "B:1" else created, code) for label, created, code in RELAY]
    assert said(origin(backdated, "--ledger", bundle, "--json")) == (
        1,
        "external",
        {"agent": "A", "version": "1"},
    )

    with zipfile.ZipFile(bundle) as old, zipfile.ZipFile(forged, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"origin.version", b"origin.versioN", 1))
    refused = origin([], "--ledger", forged, "--json")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "tampered" in refused.stderr


@pytest.mark.corpus
def test_other_peoples_openevolve_checkpoints_import(cli, common):
    folder = CORPUS / "public" / "openevolve"
    imported = json.loads(cli("origin", "import", folder, "--json").stdout)
    assert imported["agents"] == {
        run.name: len(list(run.glob("*/programs/*.json"))) for run in folder.iterdir()
    }


@pytest.mark.extended
def test_a_fault_is_traced_through_real_openevolve(cli, tmp_path):
    script = [sys.executable, EXAMPLE / "evolve.py", require("openevolve-run"), tmp_path]
    subprocess.run(loopback_only(script), check=True)
    best = json.loads((tmp_path / "carol" / "best" / "best_program_info.json").read_text())["id"]
    asked = ["--target", f"carol:{best}", "--function", "route", "--probe", EXAMPLE / "probe.py"]
    _, status, found = said(cli("origin", "--archive", tmp_path, *asked, "--json"))
    saved = next(tmp_path.glob(f"alice/checkpoints/*/programs/{found['version']}.json"))
    assert (status, json.loads(saved.read_text())["iteration_found"]) == ("external", 2)
