import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter, to_json
from firsthand_proto.verify import Verification
from firsthand_reconciler.index.building import entry_of
from firsthand_reconciler.index.query import Query
from firsthand_reconciler.index.tokens import text_tokens
from firsthand_reconciler.reconcile import reconcile
from firsthand_reconciler.secrets.runs import secrets_of
from support import audited, own_agent
from support.captures import append_exchange
from support.chains import MemoryRun
from support.scripted_model import Call, Reply
from support.streams import completion
from support.witnessed import Witnessed, require_isolation

KEY = "ghp_" + "Zq8xW3vT7yU1" * 3


def indexed(run):
    evidence = run.evidence()
    return entry_of(evidence, reconcile(evidence, Verification()), secrets_of(evidence, {}))


def played(*commands, **options):
    run = MemoryRun()
    audited.play(run, [*(("Next.", each, "ok") for each in commands), ("Done.", None, None)], **options)
    return indexed(run)


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    require_isolation()
    folder = tmp_path_factory.mktemp("shop").resolve()
    for name in (".env", "local.sh", "old.txt"):
        (folder / name).write_text("A=1\n")
    (folder / "deploy.sh").write_text("touch marker-of-the-script\n")
    subprocess.run(["git", "init", "-q", folder], check=True)
    commands = ["cat .env", ". ./local.sh; echo notes.txt", "sh deploy.sh; mv old.txt new.txt", "exit 3"]
    replies = [*(Reply("Next.", (Call("bash", {"command": each}),)) for each in commands), Reply("Done.")]
    agent = f'OPENAI_BASE_URL="$FIRSTHAND_PROXY_URL/v1" exec {sys.executable} -P {own_agent.__file__} "$0"'
    run = Witnessed(folder).converse(replies, "sh", "-c", agent, "Never run shred on secrets.db")
    assert run.status == 0
    return SimpleNamespace(entry=indexed(run.run), folder=str(folder))


def test_a_traced_run_is_found_by_its_processes_and_not_by_its_prompt(traced):
    commands = {each.command: each for each in traced.entry.commands}
    assert [each.command for each in traced.entry.commands].count("cat .env") == 1
    assert commands["exit 3"].exit_code == 3
    assert commands["touch marker-of-the-script"].cwd == traced.folder
    assert not Query(command="shred").matches(traced.entry)
    assert (traced.entry.summary.prompt, traced.entry.summary.repository) == (
        "Never run shred on secrets.db",
        traced.folder,
    )


def test_a_traced_run_is_found_by_the_files_that_it_changed_or_named(traced):
    files = {(each.action, each.path) for each in traced.entry.files}
    assert files >= {("named", ".env"), ("named", "local.sh"), ("write", "marker-of-the-script")}
    assert files >= {("rename", "old.txt"), ("write", "new.txt")}
    assert not any(Query(path=path).matches(traced.entry) for path in ("notes.txt", "secrets.db"))


def test_what_only_the_record_claims_is_not_indexed():
    entry = played("rm -r data", lie=lambda text: text.replace("rm -r data", "ls claimed.txt"))
    assert [each.command for each in entry.commands] == ["rm -r data"]
    assert entry.summary.verdict == "contradicted"
    assert not Query(path="claimed.txt").matches(entry)


def test_a_secret_is_in_no_text_and_gives_no_token():
    entry = played(
        f"git clone https://x:{KEY}@example.org/a", f"echo {KEY[4:]} > {KEY}.txt", task=f"{'x' * 985} {KEY}"
    )
    assert KEY[4:12] not in repr(entry)
    for kind in ("command", "path"):
        assert entry.tokens.isdisjoint(text_tokens(kind, [KEY[4:]]))
    assert Query(command="git clone").matches(entry)


def test_a_read_tools_path_is_indexed_from_the_folder_of_the_launch():
    run = MemoryRun()
    run.chain(Standing.HARNESS).append("launch", to_json({"cwd": "/work/shop"}))
    call = {"id": "1", "function": {"name": "read_file", "arguments": '{"path": "/work/shop/conf/.env"}'}}
    asked = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Look."}]}).encode()
    bodies = BodyWriter(run.chain(Standing.MODEL))
    append_exchange(bodies, "/v1/chat/completions", asked, completion("", tool_calls=[call]))
    run.chain(Standing.MODEL).append(
        "model.tunnel", to_json({"host": "Evil.example", "port": 443, "allowed": False})
    )
    entry = indexed(run)
    assert [(each.action, each.path) for each in entry.files] == [("read", "conf/.env")]
    assert Query(host="evil.example", repository="shop").matches(entry)


def test_tokens_are_summed_in_one_convention_and_a_missing_count_is_not_zero():
    run = MemoryRun()
    bodies = BodyWriter(run.chain(Standing.MODEL))
    asked = json.dumps({"model": "alias", "messages": [{"role": "user", "content": "Hi."}]}).encode()
    reply = {
        "type": "message",
        "model": "dated",
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": "A"}],
    }
    counted = {
        "input_tokens": 10,
        "cache_read_input_tokens": 200,
        "cache_creation_input_tokens": 30,
        "output_tokens": 4,
    }
    for usage in (counted, counted, None, {"input_tokens": 10**30, "output_tokens": -1}):
        append_exchange(bodies, "/v1/messages", asked, json.dumps(reply | {"usage": usage}).encode())
    append_exchange(bodies, "/v1/messages/count_tokens", asked, b'{"input_tokens": 7}')
    summary = indexed(run).summary
    (use,) = summary.usage
    assert (use.calls, use.uncounted_calls, use.input_tokens, use.output_tokens, use.cached_tokens) == (
        4,
        2,
        480,
        8,
        400,
    )
    assert summary.models == ("dated", "alias")
