"""Real harnesses, marked under `firsthand run`, and then audited and verified as their users would."""

import hashlib
import itertools
import json
import subprocess
import zipfile
from dataclasses import replace

import pytest

from firsthand.marking import MarkKey
from firsthand.marking.sources import read_trajectory
from firsthand_reconciler.watermark.actions import to_lines
from firsthand_reconciler.watermark.owner import is_selected
from support import harnesses
from support.harnesses import toolboxes
from support.harnesses.scenario import DONE, EDIT, FOLLOW_UP, READ, SECOND_TASK, TASK, Run, shell
from support.harnesses.scenarios import common
from support.harnesses.setups import KEY as PROVIDER_KEY
from support.harnesses.setups import Setup
from support.tools import FIRSTHAND, TOOLS

pytestmark = [pytest.mark.live, pytest.mark.usefixtures("home")]

# A test searches files for the key, so it must not look like padding.
_KEYS = (MarkKey(hashlib.sha256(b"%d" % n).digest()) for n in itertools.count())
KEY = next(key for key in _KEYS if is_selected(key, "calc.py"))


class MarkedRun:
    def __init__(self, setup, scenario, folder):
        self.folder, self.key = folder / "run", folder / "mark.key"
        self.key.write_text(KEY.file_text())
        results = harnesses.run(setup, scenario, self.folder, options=["--mark-key", self.key, "--owner", 42])
        self.result = results[-1]
        self.bundle = self.folder / self.result["name"] / "bundle.zip"
        self.record = self.bundle.with_name("record")

    def ask(self, *arguments):
        done = subprocess.run([FIRSTHAND, *arguments, "--json"], capture_output=True, text=True)
        assert done.returncode != 2, done.stderr
        return done.returncode, json.loads(done.stdout)

    def verify(self, *arguments):
        return self.ask("mark", "verify", *arguments, "--key", self.key, "--owner", "42")

    def assert_honest(self):
        assert self.result["unproven"] == []
        code, audit = self.ask("audit", self.bundle, "--mark-key", self.key)
        assert (code, audit["findings"], audit["gaps"], audit["watermark"]["alarms"]) == (0, [], [], [])
        assert audit["watermark"]["seals"] > 0
        assert audit["environment"]["sockets"] == []  # the marker's is meant for the harness
        assert self.result["audit_exit"] == 3
        assert [gap["kind"] for gap in self.result["audit"]["gaps"]] == ["no_mark_key"]
        return audit


@pytest.mark.extended
def test_a_marked_mini_swe_agent_run(tmp_path):
    mini = MarkedRun("mini-swe-agent", "basic", tmp_path)
    audit = mini.assert_honest()
    assert audit["watermark"]["rewrites"] == 1
    assert (audit["environment"]["witness"], audit["environment"]["isolation"]) == ("strace", "bubblewrap")

    # One run holds too few file names to settle the owner, but what it has agrees.
    code, report = mini.verify(mini.record, "last")
    assert (code, report["owner"]["slots"], report["owner"]["agreeing"]) == (3, 1, 1)
    assert [(one["alarms"], one["gaps"]) for one in report["trajectories"]] == [([], [])] * 2

    # The seals cannot see what an edit wrote. The ledger can.
    actions, published = read_trajectory(mini.record).actions, tmp_path / "published.jsonl"
    published.write_text(to_lines(actions).replace("a + b", "a * b"))
    position = next(n for n, action in enumerate(actions, 1) if "a + b" in action.text)
    assert mini.verify(published)[1]["trajectories"][0]["alarms"] == []
    code, report = mini.verify(published, "--run", mini.bundle)
    assert (code, [(a["kind"], a["first"]) for a in report["trajectories"][0]["alarms"]]) == (
        1,
        [("changed", position)],
    )

    (filed,) = mini.record.iterdir()
    forged = tmp_path / filed.name
    forged.write_text(filed.read_text().replace(actions[-1].seal.tag, "0" * 16))
    code, audit = mini.ask("audit", mini.bundle, "--record", forged, "--mark-key", mini.key)
    assert code == 1
    assert ("watermark", "forged_seal") in [(f["check"], f["kind"]) for f in audit["findings"]]

    with zipfile.ZipFile(mini.bundle) as bundle:
        kept = {name: bundle.read(name) for name in bundle.namelist()}
    kept |= {path: path.read_bytes() for path in mini.folder.rglob("*") if path.is_file()}
    spellings = (KEY.secret, KEY.secret.hex().encode())
    assert [name for name, data in kept.items() if any(secret in data for secret in spellings)] == []


@pytest.mark.extended
@pytest.mark.parametrize("scenario", ["basic", "parallel", "unknown-tool"])
@pytest.mark.parametrize("setup", ["mini-swe-agent.text", "openhands", "swe-agent"])
def test_other_harnesses(setup, scenario, tmp_path):
    audit = MarkedRun(setup, scenario, tmp_path).assert_honest()
    if scenario == "basic":
        assert audit["watermark"]["rewrites"] == 1


@pytest.mark.extended
def test_a_resumed_openhands_session(tmp_path):
    MarkedRun("openhands", "resume", tmp_path).assert_honest()


# OpenDev has no setting for its provider's address.
_TO_THE_SCRIPTED_MODEL = """
import os, sys
if "opendev" in sys.prefix:
    import httpx
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(":")[0]
    post = httpx.Client.post
    httpx.Client.post = lambda client, url, **rest: post(
        client, url.replace("https://api.anthropic.com", os.environ["anthropic_base_url".upper()]), **rest
    )
"""
# It downloads its tokenizer unless it finds a copy, and mini-swe-agent's packages have one.
_TOKENIZERS = next(TOOLS.glob("mini-swe-agent/lib/*/site-packages/litellm/*/tokenizers"), "")
_SETTINGS = {"model_provider": "anthropic", "model": "claude-sonnet-4-5", "enable_sound": False}
_MODEL = {"id": "claude-sonnet-4-5", "name": "Sonnet", "provider": "anthropic", "context_length": 200_000}
_PROVIDER = {
    "id": "anthropic",
    "name": "Anthropic",
    "models": {"sonnet": _MODEL | {"capabilities": ["text"]}},
}
OPENDEV = Setup(
    "opendev",
    toolboxes.OpenDev,
    "--dangerously-skip-permissions -p TASK",
    {
        "ANTHROPIC_BASE_URL": "URL",
        "ANTHROPIC_API_KEY": PROVIDER_KEY,
        "OPENDEV_SESSION_DIR": "USER_HOME/.opendev/marked",
        "PYTHONPATH": "USER_HOME/site",
        "TIKTOKEN_CACHE_DIR": str(_TOKENIZERS),
    },
    {
        ".opendev/settings.json": json.dumps(_SETTINGS),
        ".opendev/cache/providers/anthropic.json": json.dumps(_PROVIDER),
        ".opendev/marked/.keep": "",
        "site/sitecustomize.py": _TO_THE_SCRIPTED_MODEL,
    },
    options="--record USER_HOME/.opendev/marked --state USER_HOME/.opendev",
    interactive="--dangerously-skip-permissions",
    ready="Type your message",
    quit=("/quit",),
)


@pytest.mark.extended
@pytest.mark.parametrize("scenario", ["basic", "parallel", "unknown-tool"])
def test_opendev_with_a_single_prompt(scenario, tmp_path):
    approving = replace(common.scenarios(OPENDEV)[scenario], stdin="1" * 20)
    run = MarkedRun(OPENDEV, approving, tmp_path)
    audit = run.assert_honest()
    assert audit["watermark"]["rewrites"] == (scenario != "unknown-tool")
    assert [one["alarms"] for one in run.verify(run.record)[1]["trajectories"]] == [[]]


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_opendev_in_a_terminal_and_resumed(tmp_path):
    first = Run([shell("cat calc.py"), READ, EDIT, DONE], "INTERACTIVE", keys=[TASK])
    second = Run(FOLLOW_UP, "INTERACTIVE --continue", keys=[SECOND_TASK], resumes=True)
    run = MarkedRun(OPENDEV, [first, second], tmp_path)
    (session,) = (run.folder / "home/.opendev/marked").glob("*.jsonl")
    actions = read_trajectory(session).actions
    assert [action.canonical.carried for action in actions if not action.seal] == [True, False, False, False]
    assert [action.seal.role for action in actions if action.seal] == ["ordinary", "terminal", "terminal"]
    assert [one["alarms"] for one in run.verify(session)[1]["trajectories"]] == [[]]
    sent = (run.folder / "second.requests.jsonl").read_text()
    assert "cat calc.py" in sent
    assert "trajmark" not in sent and "test -f" not in sent
