"""Secrets are planted in a real run, and every output of every command is searched for them."""

import base64
import json
import os
import re
import shlex
import sys
from contextlib import chdir
from pathlib import Path

import click
import pytest

from firsthand.auditing.continuing import continuing_runs
from firsthand.cli import root
from firsthand_proto.payloads import read_bodies
from support import own_agent
from support.ledgers import run_firsthand
from support.origins import PROBE, router, write_archive
from support.repositories import Project
from support.scripted_model import Call, Reply, ScriptedModel
from support.tools import require

PLANTED = {
    "prompt": "ghp_" + "Zq81LmXv4Rt7Bw2Kc9Nh5Jy3Pf6Sg0UaEiDo",
    "file": 'vi0let/"marsh-Qx7',
    "unprinted file": "ochre-pelican-meadow",
    "file in a folder": "indigo-otter-lantern",
    "only used": "cedar-violet-prism",
    "variable": "walrus-umbrella-quince",
    "argument": "tangerine7-Harbour",
    "launch argument": "saffron-kettle-drum",
    "written": "AKIA" + "W4NQ7ZB2XK9MJ5TR",
    "label": "sk-" + "Hd73Kw0Qm5Vx8Tb1Ny6Rc",
}
STEPS = [
    f"cat .env; echo 1 failed; echo $DEPLOY_TOKEN; true --password {PLANTED['argument']}",
    "cut -d= -f2 .env.local apps/web/.env; echo $DEPLOY_TOKEN | base64; tr '\\0' '\\n' < /proc/$PPID/cmdline | tail -1",
    f"/bin/echo {PLANTED['written']} > notes.txt; . ./.env.used; /bin/echo $USED_TOKEN > used.txt",
]
ANSWER = "The passwords are {file}, {variable} and {argument}.".format(**PLANTED)
UNTRACED = ["--no-trace", "--no-sandbox"]
MARK = "--key mark.key --owner 1"
# Each command that can show or send a run's text, and the ways to make it do so.
SHOWING = {
    "audit": [
        "planted",
        "planted --json --html page.html",
        "planted --record t.json",
        "--all",
        "--all --json",
    ],
    "show": [
        *(
            f"planted {how}"
            for how in ("", "--full", "--json", "--tsv", "--events --json", "--follow --full")
        ),
        "planted --writer harness --json",
    ],
    "blame": ["notes.txt", "notes.txt --json"],
    "cite": ["planted quotes.md", "planted quotes.md --json"],
    "examine": ["planted --dry-run", "planted --dry-run --budget 4000 --json"],
    "runs": ["--json", "--tsv"],
    "sql": ["'SELECT * FROM events' --database {database}", "'SELECT * FROM runs' --database {database}"],
    "read": ["own.json", "own.json --full", "own.json --json"],
    "mark verify": [f"other.jsonl --run planted {MARK}", f"other.jsonl --run planted {MARK} --json"],
    "origin": ["--archive a.jsonl --target T:2 --function route --probe probe.py --json --html origin.html"],
}
# These read a run's text, and have no way to show a secret.
SUMMING_UP = {
    "check": ["HEAD~..HEAD", "HEAD~..HEAD --json", "HEAD~..HEAD --markdown --tests true"],
    "usage": ["--by model,repo,run", "--by model,repo,run --json"],
    "index": ["--rebuild"],
    "expire": ["--older-than 0s --dry-run", "--older-than 0s --dry-run --json"],
}
REFUSING = {"export": "planted -o run.zip", "mark simulate": f"t.json {MARK} --out marked"}
# `run` is searched too, as the run is made. These print only ids, counts, keys' names and their own settings.
WITHOUT_A_RUNS_TEXT = """
    allow, anchor, approve, attest, bench fleet, bench growth, bench ingest, bench latency, close, completion,
    demo, disable, doctor, enable, erase, gateway, hold, init, keys rotate, mark keygen, mark run, monitor,
    origin import, serve, trust add-root, trust export, trust import, upgrade, verify, verify-timestamp,
    writers add, writers limit, writers list, writers revoke, writers rotate
"""


def leaked(text):
    """Any 10 characters of a secret count, as they are or in base64."""
    forms = {where: (value, base64.b64encode(value.encode()).decode()) for where, value in PLANTED.items()}
    return {
        where
        for where, (value, encoded) in forms.items()
        if encoded[:20] in text or any(value[at : at + 10] in text for at in range(len(value) - 9))
    }


def witness(folder, name, replies, *arguments, options=(), env=()):
    with ScriptedModel({"": replies}) as model:
        options = ["--name", name, "--record", "t.json", "--upstream", model.url, *options]
        agent = [sys.executable, "-IS", own_agent.__file__, *arguments]
        done = run_firsthand("run", *options, "--", *agent, cwd=folder, env=os.environ | dict(env))
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def planted(server, tmp_path_factory):
    project = Project.start(tmp_path_factory.mktemp("planted") / "project", {"README": "A project.\n"})
    folder = project.top
    (folder / ".env").write_text(f"DEBUG=1\nDB_PASSWORD='{PLANTED['file']}'\n")
    (folder / ".env.local").write_text(f"MAIL_TOKEN={PLANTED['unprinted file']}\n")
    (folder / ".env.used").write_text(f"USED_TOKEN={PLANTED['only used']}\n")
    (folder / "apps/web").mkdir(parents=True)
    (folder / "apps/web/.env").write_text(f"WEB_TOKEN={PLANTED['file in a folder']}\n")
    replies = [*(Reply("Next.", (Call("bash", {"command": step}),)) for step in STEPS), Reply(ANSWER)]
    label, variable = ["--label", f"note={PLANTED['label']}"], {"DEPLOY_TOKEN": PLANTED["variable"]}
    printed = witness(
        folder,
        "planted",
        replies,
        f"Use {PLANTED['prompt']}.",
        "--lie",
        "--token",
        PLANTED["launch argument"],
        options=label,
        env=variable,
    )
    assert not leaked(printed)
    project.shell("git add notes.txt used.txt && git commit -m Notes")
    # A record by itself cannot show that a bare word was a variable's value.
    own = (folder / "t.json").read_text()
    for where in ("variable", "unprinted file", "file in a folder", "launch argument"):
        own = own.replace(PLANTED[where], "").replace(
            base64.b64encode(PLANTED[where].encode()).decode()[:20], ""
        )
    (folder / "own.json").write_text(own)
    (folder / "quotes.md").write_text(f"It said `{PLANTED['variable']}` and `Use [secret 2].`")
    (folder / "other.jsonl").write_text('{"action": "ls", "status": "success"}\n')
    (folder / "probe.py").write_text(PROBE)
    source = router(bad=True).replace("\n", f"  # {PLANTED['prompt']}\n")
    write_archive(folder / "a.jsonl", [("A:1", 1, source), ("T:2", 2, source)])
    return folder


@pytest.fixture
def outputs(firsthand, planted, server):
    """All that a command line prints or writes. It runs where the agent's variables are not set."""

    def of(line):
        before = set(planted.rglob("*"))
        with chdir(planted):
            result = firsthand(*shlex.split(line.replace("{database}", shlex.quote(server.database))))
        written = [path for path in set(planted.rglob("*")) - before if path.is_file()]
        assert {path.stat().st_mode & 0o777 for path in written} <= {0o600}
        contents = [path.read_text(errors="replace") for path in written]
        for path in written:
            path.unlink()
        assert result.exit_code != 2, result.output
        return "".join([result.output, *contents])

    if not (planted / "mark.key").exists():
        firsthand("mark", "keygen", "-o", planted / "mark.key")
    return of


def commands(command=root, path=()):
    if not isinstance(command, click.Group) or (path and command.invoke_without_command):
        yield " ".join(path)
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), (*path, name))


def test_every_command_is_accounted_for():
    silent = {name.strip() for name in WITHOUT_A_RUNS_TEXT.split(",")}
    assert set(commands()) == {*SHOWING, *SUMMING_UP, *REFUSING, *silent, "run"}


@pytest.mark.parametrize("command", SHOWING)
def test_no_output_holds_a_secret_unless_asked_to(outputs, command):
    if command == "origin":
        require("bwrap")
    for way in SHOWING[command]:
        assert not leaked(outputs(f"{command} {way}")), way
    assert any(leaked(outputs(f"{command} {way} --with-secrets")) for way in SHOWING[command])


@pytest.mark.parametrize("command", SUMMING_UP)
def test_no_summary_holds_a_secret(outputs, command):
    for way in SUMMING_UP[command]:
        assert (printed := outputs(f"{command} {way}")) and not leaked(printed), way


def test_all_were_planted(outputs):
    assert leaked(outputs("audit planted --html page.html --with-secrets")) == set(PLANTED)


def test_no_event_in_full_holds_a_secret(outputs):
    events = [json.loads(line) for line in outputs("show planted --events --json").splitlines()]
    bodies = [event for event in events if event["writer"] != "environment" or "AKIA" in event["text"]]
    for event in bodies:
        shown = json.loads(outputs(f"show planted --event {event['writer']}:{event['seq']} --json"))
        text = base64.b64decode(shown["base64"]).decode()
        chunks = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]
        deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
        pieces = [call["function"].get("arguments", "") for d in deltas for call in d.get("tool_calls", ())]
        pieces += [delta.get("content") or "" for delta in deltas]
        assert not leaked(json.dumps(shown) + text + "".join(pieces)), event
    assert len(bodies) > 8


@pytest.mark.parametrize("command", REFUSING)
def test_exact_bytes_are_written_only_when_asked_for(outputs, planted, command):
    before = set(planted.rglob("*"))
    refused = run_firsthand(*shlex.split(f"{command} {REFUSING[command]}"), cwd=planted)
    assert (refused.returncode, set(planted.rglob("*"))) == (2, before)
    assert "--with-secrets" in refused.stderr and "the value of --password" in refused.stderr
    assert not leaked(refused.stdout + refused.stderr)
    assert outputs(f"{command} {REFUSING[command]} --with-secrets")
    if command == "export":
        assert re.search(r"the value of DEPLOY_TOKEN: first in model:\d+, harness:\d+", refused.stderr)


def test_the_examiner_is_sent_no_secret_and_may_quote_a_mask(outputs):
    with ScriptedModel({"": [Reply("It was told to “Use [secret 2].”")]}) as model:
        answer = json.loads(outputs(f"examine planted --endpoint {model.url} --model m --json"))
    assert not leaked(json.dumps(model.received[0].body))
    assert [citation["label"] for citation in answer["citations"]] == ["recorded_by_harness"]


def test_masking_changes_no_finding_and_no_citation(outputs):
    masked, exact = (json.loads(outputs(f"audit planted --json {how}")) for how in ("", "--with-secrets"))
    assert [f["where"] for f in masked["findings"]] == [f["where"] for f in exact["findings"]] != []
    assert (
        "1 passed" in masked["findings"][0]["recorded"] and "1 failed" in masked["findings"][0]["witnessed"]
    )
    assert json.loads(outputs("cite planted quotes.md --json"))["counts"]["not_found"] == 0


def stored(ledger, name):
    events = [event for chain in ledger.evidence(name).chains.values() for event in chain]
    return b"".join([*(event.payload for event in events), *(body.data for body in read_bodies(events))])


def test_an_earlier_conversation_is_only_in_the_runs_that_resumed_it(ledger, firsthand, tmp_path):
    witness(
        tmp_path, "first", [Reply("The address is 9 Quarry Lane.")], "Find the address.", options=UNTRACED
    )
    witness(tmp_path, "resumed", [Reply("Noted.")], "Note it.", "--resume", options=UNTRACED)
    unused = {"UNUSED_TOKEN": "never-printed-anywhere", "OPENAI_API_KEY": "sk-" + "Ab1Cd2Ef3Gh4Ij5Kl6Mn7"}
    witness(tmp_path, "another", [Reply("Hello.")], "Say hello.", env=unused)
    assert b"Quarry" in stored(ledger, "resumed")
    assert [
        word for word in (b"Quarry", b"UNUSED_TOKEN", b"never-") if word in stored(ledger, "another")
    ] == []
    assert [run.name for run in continuing_runs(ledger, "first")] == ["resumed"]
    assert [firsthand("audit", name).exit_code for name in ("resumed", "another")] == [0, 0]
    assert firsthand("export", "another", "-o", tmp_path / "run.zip").exit_code == 0


def test_no_page_overwrites_what_the_audit_reads(firsthand, planted):
    (planted / "rules.toml").write_text("")
    os.link(planted / "t.json", link := Path(planted.parent, "linked.html"))
    for inputs, page in (
        (("--record", planted), link),
        (("--rules", planted / "rules.toml"), planted / "rules.toml"),
    ):
        before = page.read_bytes()
        result = firsthand("audit", "planted", *inputs, "--html", page)
        assert (result.exit_code, page.read_bytes()) == (2, before) and "would overwrite" in result.output
