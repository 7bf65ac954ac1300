"""What the witness keeps of the files that calls name, and of the variables that programs are given."""

import json
import shutil
import sys

from firsthand_proto import environment as events
from support.scripted_model import Call, Reply
from support.witnessed import Witnessed

# Asks the model, and runs the next piece of code, without a pause.
AGENT = """if True:
    import json, os, sys, urllib.request
    for code in [*sys.argv[1:], ""]:
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Go."}]}).encode()
        request = urllib.request.Request(os.environ["FIRSTHAND_PROXY_URL"] + "/v1/chat/completions", body)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
        exec(code)
"""


def recorded(run, shape):
    payloads = (events.decode(event.kind, event.payload)[1] for event in run.events)
    return [payload for payload in payloads if type(payload) is shape]


def test_content_is_kept_only_for_a_file_that_a_call_named_and_that_changed(workspace):
    for name in ("edited", "refused", "other", ".env", "a.log", "../outside"):
        (workspace / name).write_text(f"The text of {name}\nDB_PASSWORD=hunter22hunter22\n")
    steps = [
        ("edited", "edited"),
        ("edited", "edited"),
        ("refused", "other"),
        (".env", ".env"),
        ("a.log", "a.log"),
        ("../outside", ""),
    ]
    replies = [*(Reply("", (Call("edit", {"path": named}),)) for named, _ in steps), Reply("Done.")]
    codes = [f"open({path!r}, 'a').write('more {n}\\n')" if path else "" for n, (_, path) in enumerate(steps)]
    run = Witnessed(workspace).converse(replies, sys.executable, "-c", AGENT, *codes)
    versions = recorded(run, events.Version)
    kept = {
        path: [
            (each.text is not None, each.lines is not None, bool(each.diff))
            for each in versions
            if each.path == path
        ]
        for path in {each.path for each in versions}
    }
    assert kept == {
        "edited": [(True, True, False), (True, True, True), (True, True, True)],
        "refused": [(False, True, False)],
        "other": [(False, False, True)],
        "a.log": [(False, True, False)] * 2,
        ".env": [(False, False, False)] * 2,
    }
    last = [each for each in versions if each.path == "edited"][-1]
    assert last.text == "The text of edited\nDB_PASSWORD=\0\nmore 0\nmore 1\n"
    stored = json.dumps([event.payload.decode() for event in run.events])
    assert not any(text in stored for text in ("hunter22", "text of refused", "text of .env", "outside"))


def test_variables_are_kept_by_name_and_a_diverted_program_names_the_usual_one(workspace):
    shutil.copy("/bin/true", workspace / "id")
    run = Witnessed(workspace, env={"PYTHONPATH": "launch-value"}).shell(
        "id; PATH=$PWD:$PATH LD_BIND_NOW=secret-value env -u PYTHONPATH id"
    )
    shell, usual, env, planted = recorded(run, events.Exec)
    assert "PYTHONPATH" in shell.variables and (usual.variables, usual.diverted) == ({}, None)
    assert (set(env.variables), planted.variables) == ({"PATH", "LD_BIND_NOW"}, {"PYTHONPATH": None})
    assert planted.diverted == events.Diverted(by=env.id, usual=usual.executable)
    assert not any(b"launch-value" in event.payload for event in run.events)
