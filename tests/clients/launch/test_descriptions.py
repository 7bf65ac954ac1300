"""A harness from another package, its version, and an auditor's own rules, through the commands."""

import json
import os
import subprocess
import sys
from hashlib import sha256

import pytest

from firsthand.auditing.evidence import load
from firsthand_proto.events import Standing
from support.scripted_model import Reply, ScriptedModel

DESCRIPTION = """
name = "acme"
title = "Acme"

[program]
names = "acme"
packages = ["acme-agent"]
tested = ["1.2.3"]

[record]
folder = "${ACME_HOME:-~/.acme}"
files = ["*.json"]

[[wrapper]]
start = "<acme>"
end = "</acme>"
"""
PROGRAM = """#!{python} -S
import json, os, pathlib, sys, urllib.request
if sys.argv[1] == "--version":
    sys.exit(print("Acme {version} (stable)"))
messages = [{{"role": "user", "content": text}} for text in (*sys.argv[2:], sys.argv[1])]
body = json.dumps({{"model": "m", "messages": messages}}).encode()
url = os.environ["FIRSTHAND_PROXY_URL"] + "/v1/chat/completions"
reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, {{"Content-Type": "application/json"}})))
said = reply["choices"][0]["message"]["content"]
steps = [{{"source": "user", "message": sys.argv[1]}}, {{"source": "agent", "message": os.environ.get("SAY", said)}}]
pathlib.Path(os.environ["ACME_HOME"], "run.json").write_text(json.dumps({{"steps": steps}}))
"""

pytestmark = pytest.mark.usefixtures("common")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder on the path that holds the plug-in as an installer would leave it."""
    site = tmp_path / "site"
    write(site / "acme_firsthand/__init__.py", "")
    write(site / "acme_firsthand/harness.toml", DESCRIPTION)
    metadata = site / "acme_firsthand-0.4.dist-info"
    write(metadata / "METADATA", "Metadata-Version: 2.1\nName: acme-firsthand\nVersion: 0.4\n")
    write(metadata / "entry_points.txt", "[firsthand.harnesses]\nacme = acme_firsthand\n")
    for folder in ("project", "state"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("ACME_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return site


@pytest.fixture
def acme(site, cli):
    def run(*added, version="1.2.3"):
        write(site.parent / "bin/acme", PROGRAM.format(python=sys.executable, version=version)).chmod(0o755)
        with ScriptedModel({"": [Reply("Hello.")]}) as model:
            done = cli("run", "--upstream", model.url, "--", "acme", "Say hello.", *added)
        assert done.returncode == 0, done.stderr

    return run


def audited(cli, *options):
    done = cli("audit", "last", "--json", *options)
    return done.returncode, json.loads(done.stdout)


def test_a_harness_of_another_package_needs_only_its_description(acme, cli, monkeypatch):
    acme("<acme>It is Monday.</acme>")
    code, report = audited(cli)
    assert (code, report["harness"], report["listed"][0]["text"]) == (0, "acme", "<acme>It is Monday.</acme>")
    described = {"harness": "acme", "version": "1.2.3", "tested": True, "plugins": ["acme-firsthand 0.4"]}
    assert report["described"] == described | {"rules": None}
    monkeypatch.setenv("SAY", "Goodbye.")
    acme()
    assert audited(cli)[0] == 1


@pytest.mark.extended
def test_rules_describe_what_a_new_version_adds_but_not_from_the_workspace(acme, cli, tmp_path):
    acme("<news>Version 2.</news>", version="2.0.0")
    shown = cli("audit", "last")
    assert (shown.returncode, "Acme 2.0.0 is untested" in shown.stdout) == (3, True)
    lines = shown.stdout[shown.stdout.index("[[wrapper]]") :].split("\n\n")[0]
    rules = write(tmp_path / "rules.toml", "\ufeff" + lines.replace("\n", "\r\n"))
    code, report = audited(cli, "--rules", rules)
    assert (code, report["described"]["rules"]["sha256"]) == (0, sha256(rules.read_bytes()).hexdigest())

    (tmp_path / "project/link.toml").symlink_to(rules)
    (tmp_path / "way-in").symlink_to(write(tmp_path / "project/rules.toml", lines))
    for inside in ("rules.toml", "link.toml", tmp_path / "way-in"):
        refused = cli("audit", "last", "--rules", inside)
        assert (refused.returncode, "workspace" in refused.stderr) == (2, True)
    misspelled = cli("audit", "last", "--rules", write(rules, '[[wraper]]\nstart = "x"'))
    assert (misspelled.returncode, "wraper" in misspelled.stderr) == (2, True)


def test_a_programs_package_gives_its_version_without_running_it(site, cli):
    package = site.parent / "node_modules/acme-agent"
    write(package / "package.json", '{"name": "acme-agent", "version": "7.8.9"}')
    write(package / "bin/acme", "#!/bin/sh\necho 1.2.3").chmod(0o755)
    cli("run", "--", package / "bin/acme", stdout=subprocess.DEVNULL, capture_output=False)
    assert json.loads(next(load("last").evidence.events(Standing.HARNESS)).payload)["version"] == "7.8.9"


@pytest.mark.parametrize(
    ("description", "cause"),
    [('name = "codex"', "name"), ('name = "acme"\n[program]\nnames = "("', "regular")],
)
def test_a_broken_plug_in_is_named(site, cli, description, cause):
    write(site / "acme_firsthand/harness.toml", description)
    done = cli("run", "--", "true")
    assert (done.returncode, "acme" in done.stderr, cause in done.stderr) == (2, True, True)
