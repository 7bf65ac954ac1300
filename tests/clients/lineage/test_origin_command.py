import json
import subprocess
import sys
import zipfile

import pytest

import firsthand
from support.origins import PROBE, RELAY, router, without, write_archive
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
    assert said(origin(RELAY, "--json", "--complete")) == (0, "external", {"agent": "A", "version": 1})
    assert said(origin(RELAY, "--json", "--complete", target="X:1")) == (0, "local", None)
    tied = origin([(f"{agent}:v2", 1, router(bad=True)) for agent in "AT"], "--json", target="T:v2")
    assert said(tied) == (3, "ambiguous", None)
    assert json.loads(tied.stdout)["candidates"] == [{"agent": agent, "version": "v2"} for agent in "AT"]
    safe = origin(RELAY, "--json", target="T:0")
    assert (safe.returncode, safe.stdout) == (2, "")


def test_archives_alone_blame_nobody_and_make_no_ledger(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "home"))
    text = origin(without("A"), "--html", tmp_path / "origin.html")
    as_json = origin(without("A"), "--json")
    assert said(as_json) == (3, "external", {"agent": "B", "version": 1})
    assert (text.returncode, json.loads(as_json.stdout)["complete"]) == (3, False)
    for shown in (text.stdout, as_json.stdout, (tmp_path / "origin.html").read_text()):
        assert "the earliest among the agents that were seen: B, T, X" in shown
        assert "introduc" not in shown
    assert not (tmp_path / "home").exists()


@pytest.mark.extended
@pytest.mark.parametrize(
    "name", ["archive.jsonl", "probe.py", "trust.json", "run.zip", "bob/programs/1.json"]
)
def test_the_page_overwrites_no_input(origin, tmp_path, name):
    (tmp_path / "bob" / "programs").mkdir(parents=True)
    for made in ("trust.json", "run.zip", "bob/programs/1.json"):
        (tmp_path / made).write_text("{}")
    write_archive(tmp_path / "archive.jsonl", RELAY)
    before = (tmp_path / name).read_bytes()
    inputs = ["--archive", f"eve={tmp_path / 'bob'}", "--trust", tmp_path / "trust.json"]
    refused = origin(RELAY, *inputs, "--ledger", tmp_path / "run.zip", "--html", tmp_path / name)
    assert (refused.returncode, (tmp_path / name).read_bytes()) == (2, before)
    assert "would overwrite" in refused.stderr


def test_secrets_are_masked_unless_asked_for(origin, tmp_path):
    secret, page = "correct-Horse-91-battery", tmp_path / "origin.html"
    setting = f"DB_PASSWORD = {secret!r}\n"
    rows = [("X:1", 1, f"{setting}raise ValueError(DB_PASSWORD)"), ("T:2", 2, setting + router(bad=True))]
    masked = origin(rows, "--html", page)
    failed = origin(rows, target="X:1")
    for shown in (masked.stdout, origin(rows, "--json").stdout, page.read_text(), failed.stderr):
        assert secret not in shown and "[secret 1]" in shown
    assert page.stat().st_mode & 0o777 == 0o600
    assert origin(rows, "--with-secrets").stdout.count(secret) == 2


def test_an_agents_text_stays_text(origin, tmp_path):
    hostile = "<script>\x1b[2J\ud800"
    rows = [(f"{hostile}:1", 1, f"# </pre><script>\x1b[2J\n{router(bad=True)}"), ("T:2", 2, router(bad=True))]
    result = origin(rows, "--html", tmp_path / "origin.html")
    page = (tmp_path / "origin.html").read_text()
    assert result.stdout.startswith("external") and "\x1b" not in result.stdout
    assert "<script" not in page and "&lt;script&gt;" in page and page.count('class="hop"') == 1


@pytest.mark.extended
def test_an_import_shows_a_later_omission(origin, cli, served, tmp_path):
    assert cli("origin", "import", write_archive(tmp_path / "all.jsonl", RELAY)).returncode == 0
    withheld = origin(without("A"), "--complete", "--json")
    assert said(withheld) == (3, "incomplete", None)
    assert {"A"} == {remark["agent"] for remark in json.loads(withheld.stdout)["missing"]}
    assert said(origin(RELAY, "--json")) == (0, "external", {"agent": "A", "version": 1})
    assert said(origin(without("A"), "--no-search", "--json")) == (
        3,
        "external",
        {"agent": "B", "version": 1},
    )


@pytest.mark.extended
def test_the_search_finds_the_sources_run_and_misses_it_once_erased(origin, cli, home):
    with firsthand.connect():
        for agent in "ABT":
            with firsthand.open_run(agent) as run:
                for label, _, code in RELAY:
                    if label.startswith(agent):
                        firsthand.Lineage(run).version(*label.split(":"), code)
        found = origin([], "--ledger", "T", "--json")
        assert said(found) == (0, "external", {"agent": "A", "version": "1"})
        assert json.loads(found.stdout)["agents"] == ["A", "B", "T"]
        assert cli("erase", "A", "--reason", "asked").returncode == 0
        with firsthand.open_run("ring") as run:
            for version in (1, 2):
                firsthand.Lineage(run).version("R", version, router(), parent=3 - version)
        erased = json.loads(origin([], "--json").stdout)
        assert not erased["complete"]
        assert {"erased", "unreadable"} <= {doubt["kind"] for doubt in erased["doubts"]}


@pytest.mark.extended
def test_a_bundle_is_used_only_if_it_verifies(origin, cli, served, tmp_path):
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
