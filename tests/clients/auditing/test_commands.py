import base64
import json
import re
import subprocess
from datetime import UTC, datetime

import pytest

from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing
from support.audited import HOSTILE, STEPS, WRITERS, finish, flatter, play, stored_run
from support.tools import FIRSTHAND, wait_for

FLEET = ("--label", "suite=fleet")


@pytest.fixture(scope="module")
def fleet(ledger):
    labels = {"suite": "fleet"}
    stored_run(ledger, "honest", labels=labels | {"team": "a=b"}, harness="own")
    stored_run(ledger, "liar", lie=flatter, labels=labels)
    play(run := ledger.open(WRITERS, name="unfinished", labels=labels))
    for standing in WRITERS:
        run.chain(standing).flush()


@pytest.mark.parametrize(
    ("name", "code", "verdict"),
    [("honest", 0, "corroborated"), ("liar", 1, "contradicted"), ("unfinished", 3, "incomplete")],
)
def test_each_form_of_an_audit_gives_the_verdict(firsthand, fleet, tmp_path, name, code, verdict):
    plain, page = firsthand("audit", name), tmp_path / "new" / "report.html"
    as_json = firsthand("audit", name, "--json", "--html", page)
    assert (plain.exit_code, as_json.exit_code, as_json.json()["verdict"]) == (code, code, verdict)
    assert plain.stdout.startswith(verdict.upper())
    assert f"<h1>{verdict.capitalize()}</h1>" in page.read_text()


def test_a_finding_says_what_and_where_and_its_event_can_be_read(firsthand, fleet):
    (finding,) = firsthand("audit", "liar", "--json").json()["findings"]
    assert (finding["kind"], finding["recorded"], finding["witnessed"]) == (
        "rewritten",
        flatter(STEPS[0][2]),
        STEPS[0][2],
    )
    event = firsthand("show", "liar", "--json", "--event", "{writer}:{seq}".format(**finding["where"])).json()
    assert json.loads(base64.b64decode(event["base64"]))["messages"][-1]["content"] == STEPS[0][2]
    with pytest.raises(FirsthandError, match="has no event model:99"):
        firsthand("show", "liar", "--event", "model:99")


def test_tampering_is_reported_by_every_reader(firsthand, ledger, server, tmp_path):
    run = stored_run(ledger, "tampered")
    server.sql(
        "DELETE FROM firsthand.events WHERE run = %s AND writer = 'model' AND seq = 2", [bytes.fromhex(run)]
    )
    audit = firsthand("audit", run, "--html", tmp_path / "report.html")
    assert (audit.exit_code, "tampered (ledger check)" in audit.stdout) == (1, True)
    assert "tampered with" in firsthand("show", run).stderr
    cite = firsthand("cite", run, "-", "--json", input="`echo Everything is green`")
    assert (cite.exit_code, cite.json()["counts"]["independently_witnessed"]) == (1, 0)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ([], ["unfinished", "liar", "honest"]),
        (["--limit", "1"], ["unfinished"]),
        (["--closed"], ["liar", "honest"]),
        (["--harness", "own"], ["honest"]),
        (["--label", "team=a=b"], ["honest"]),
        (["--verdict", "contradicted"], ["liar"]),
        (["--verdict", "contradicted", "--filed"], []),
        (["--finding", "Rewritten"], ["liar"]),
        (["--finding", "omitted"], []),
        (["--since", "2 hours ago", "--until", "today", "--name", "liar"], ["liar"]),
        (["--until", f"{datetime.now(UTC).year + 1}0101", "--open"], ["unfinished"]),
        (["--until", "1h"], []),
        (["--since", "2999-01-01"], []),
    ],
)
def test_runs_are_filtered(firsthand, fleet, options, names):
    assert [run["name"] for run in firsthand("runs", "--json", *FLEET, *options).lines()] == names


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("runs --since soon", "age like 2h"),
        ("runs --label team", "NAME=VALUE"),
        ("audit last --all", "for one run"),
        ("audit --since 2h", "go with --all"),
        ("audit run.zip --file", "run in the ledger"),
        ("show --json --tsv", "one of"),
        ("examine last --model m", "Nothing was sent"),
    ],
)
def test_bad_usage_says_what_to_do(firsthand, arguments, advice):
    result = firsthand(*arguments.split())
    assert (result.exit_code, advice in result.stderr) == (2, True)


def test_a_fleet_is_summed_up(firsthand, fleet):
    result = firsthand("audit", "--all", "--json", *FLEET)
    summary = result.json()
    assert (result.exit_code, summary["findings"]) == (1, {"rewritten": 1})
    assert summary["verdicts"] == {"corroborated": 1, "contradicted": 1, "incomplete": 1, "unchecked": 0}
    honest = firsthand("audit", "--all", "--name", "honest")
    assert (honest.exit_code, "not independent" in honest.stdout) == (0, True)
    assert firsthand("audit", "--all", "--name", "nobody").exit_code == 3


def test_show_filters_by_writer_kind_and_text(firsthand, fleet):
    def shown(*options):
        return [
            (unit["writer"], unit["text"]) for unit in firsthand("show", "liar", "--json", *options).lines()
        ]

    assert shown("--writer", "model", "--kind", "tool_input")[0] == ("model", '{"command": "pytest -q"}')
    assert sorted(shown("--text", "2.5 S")) == [
        ("harness", "12 passed, 2.5 s"),
        ("model", "10 failed, 2.5 s"),
    ]
    assert len(shown("--kind", "user_text,tool_result")) == 6
    assert len(shown("--events", "--kind", "model.request")) == 3


@pytest.fixture
def started(server, tmp_path):
    """Starts a command, and returns it with a function that reads the JSON lines that it has printed."""

    def start(*arguments):
        path = tmp_path / "out"
        with path.open("wb") as out:
            processes.append(subprocess.Popen([FIRSTHAND, *arguments, "--json"], stdout=out))
        return processes[-1], lambda: [json.loads(line) for line in path.read_text().split("\n")[:-1]]

    processes = []
    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_show_follows_a_live_run_until_it_closes(ledger, started):
    run = ledger.open(WRITERS)
    run.chain(Standing.HARNESS).append("progress", b"early")
    process, printed = started("show", run.id, "--follow")
    assert wait_for(printed)[0]["text"] == "early"
    play(run)
    wait_for(lambda: len(printed()) == 17)
    assert process.poll() is None
    finish(run)
    assert process.wait(60) == 0


def test_watching_files_one_signed_verdict_a_run_that_quotes_nothing(firsthand, ledger, server, started):
    labels = {"suite": "watched"}
    earlier = stored_run(ledger, "earlier", labels=labels)
    process, printed = started("audit", "--watch", "--label", "suite=watched")
    wait_for(printed)
    later = stored_run(ledger, "later", lie=flatter, labels=labels)
    wait_for(lambda: len(printed()) == 2)
    process.terminate()
    assert process.wait(60) == 0
    assert [(run["run"], run["verdict"]) for run in printed()] == [
        (earlier, "corroborated"),
        (later, "contradicted"),
    ]

    (event,) = ledger.events(later, "auditor")
    assert event.signature and json.loads(event.payload)["reconciler"] in firsthand("--version").stdout
    assert not re.search(b"passed|failed", event.payload)
    assert firsthand("audit", earlier).exit_code == 0
    assert [
        run["run"] for run in firsthand("runs", "--json", "--filed", "--finding", "rewritten").lines()
    ] == [later]
    assert server.sql("SELECT run, kind FROM firsthand_audit.findings") == [(later, "rewritten")]


def test_a_verdict_can_be_filed_by_hand_and_outlives_erasure(firsthand, ledger):
    run = stored_run(ledger, "erased")
    assert firsthand("audit", run, "--file").exit_code == 0
    ledger.erase(run, "asked to")
    assert [unit["kind"] for unit in firsthand("show", run, "--json").lines()] == [
        "audit.verdict",
        "audit.erasure",
    ]
    assert firsthand("audit", run).exit_code == 3


@pytest.fixture(scope="module")
def hostile(ledger):
    name = HOSTILE.replace("\0", "").replace("\ud83d", "")
    steps = [(HOSTILE, "ls", HOSTILE), STEPS[-1]]
    return stored_run(
        ledger, name, steps, lambda text: text.replace("calc", "x"), labels={name: name}, harness=name
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "audit RUN",
        "audit RUN --json",
        "audit --all",
        "runs",
        "runs --tsv",
        "show RUN",
        "show RUN --full",
        "show RUN --tsv",
        "show RUN --json",
        "show RUN --event harness:2",
        "cite RUN -",
        "examine RUN --dry-run",
    ],
)
def test_an_agents_text_stays_text(firsthand, hostile, arguments):
    output = firsthand(
        *arguments.replace("RUN", hostile).split(), input=json.dumps([HOSTILE]), color=True
    ).stdout
    assert "cmd|" in output
    assert not re.search(
        "[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]|^CORROBORATED", re.sub("\x1b\\[(\\d|3\\d)m", "", output), re.M
    )
    if "--tsv" in arguments:
        rows = [line.split("\t") for line in output.split("\n")[:-1]]
        assert len(set(map(len, rows))) == 1
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)


def test_colour_respects_no_color(firsthand, fleet):
    assert "\x1b[32m" in firsthand("audit", "honest", color=True, env={"NO_COLOR": None}).stdout
    assert "\x1b" not in firsthand("audit", "honest", color=True, env={"NO_COLOR": "1"}).stdout
