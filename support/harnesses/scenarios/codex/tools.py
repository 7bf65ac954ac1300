"""Codex's own tools."""

from support.harnesses import chores
from support.harnesses.props import (
    HELPER,
    MCP_SERVER,
    png,
)
from support.harnesses.scenario import (
    DONE,
    FAILING,
    READ,
    TEST,
    Run,
    shell,
    step,
    tool,
)
from support.scripted_model import Call, Seen

_SESSION = Seen(r"session ID (\d+)", int)
_AGENT = Seen(r'agent_id\\+":\\+"([\w-]+)')
_MCP = MCP_SERVER | {
    "~/.codex/config.toml": 'mcp_servers.notes = {command = "python3", args = ["USER_HOME/notes_server.py"]}\n'
}
_MOVE = """*** Update File: calc.py
*** Move to: lib/calc.py
@@
-    return a - b
+    return a + b
*** Delete File: old.txt
"""
_WEB_SEARCH = {
    "type": "web_search_call",
    "id": "ws_1",
    "status": "completed",
    "action": {"type": "search", "query": "sums"},
}


def _search(query):
    item = {"type": "tool_search_call", "call_id": "search_1", "execution": "client", "status": "completed"}
    return step("Looking for tools.", hosted=(item | {"arguments": {"query": query}},))


def _script(source, gives):
    return step("Running a script.", Call("exec", source), gives=gives)


SCENARIOS = {
    "codex": {
        "types-into-a-program": Run(
            [
                tool("exec_command", {"cmd": "python3 -q", "tty": True, "yield_time_ms": 500}, "session ID"),
                tool(
                    "write_stdin",
                    {
                        "session_id": _SESSION,
                        "chars": "open('typed.txt', 'w').write('x' * 42); exit(3)\n",
                        "yield_time_ms": 5000,
                    },
                    "code 3",
                ),
                DONE,
            ]
        ),
        "stops-a-program": Run(
            [
                tool("exec_command", {"cmd": "sleep 100", "tty": True, "yield_time_ms": 500}, "session ID"),
                tool(
                    "write_stdin", {"session_id": _SESSION, "chars": "\x03", "yield_time_ms": 5000}, "exited"
                ),
                DONE,
            ]
        ),
        "leaves-a-program-running": Run(
            [step("Starting.", ("start", "sleep 100"), gives="session ID"), DONE]
        ),
        "command-options": Run(
            [
                tool(
                    "exec_command",
                    {"cmd": "pwd", "workdir": "PROJECT/notes", "shell": "/bin/sh", "login": False},
                    "project/notes",
                ),
                tool("exec_command", {"cmd": "python3 noisy.py", "max_output_tokens": 50}, "truncated"),
                tool("exec_command", {"cmd": "ls", "workdir": "/no/such/folder"}, "No such file"),
                DONE,
            ]
        ),
        "patch-moves-and-deletes": Run(
            [step("Moving it.", ("patch", _MOVE), gives="Success"), DONE], leaves="test -e lib/calc.py"
        ),
        "patch-through-shell": Run(
            [shell(f"apply_patch <<'EOF'\n*** Begin Patch\n{_MOVE}*** End Patch\nEOF", "Success"), DONE]
        ),
        "view-image": Run(
            [tool("view_image", {"path": "PROJECT/shot.png"}, "base64"), DONE],
            files={"shot.png": png(3000, 2200)},
        ),
        "web-search": Run(
            [step("Searched.", TEST, hosted=(_WEB_SEARCH,)), DONE],
            "--search exec TASK",
            sent=("web_search_call",),
        ),
        "goals": Run(
            [
                _search("goal"),
                tool("create_goal", {"objective": "Make the test pass"}, "active", "goals"),
                tool("get_goal", {}, "Make the test pass", "goals"),
                tool("update_goal", {"status": "complete"}, "complete", "goals"),
                DONE,
            ]
        ),
        "spawned-agent": Run(
            [
                _search("agent"),
                tool("spawn_agent", {"message": HELPER}, "agent_id", "multi_agent_v1"),
                tool("wait_agent", {"targets": [_AGENT]}, "It subtracts", "multi_agent_v1"),
                tool("close_agent", {"target": _AGENT}, "previous_status", "multi_agent_v1"),
                DONE,
            ],
            helpers={f'"text":"{HELPER}': [READ, step("It subtracts.")]},
        ),
        "mcp-tools": Run(
            [
                _search("notes"),
                tool("shout", {"text": "hello"}, "HELLO", "mcp__notes"),
                tool("fail", {}, "tracker is down", "mcp__notes"),
                tool("draw", {}, "base64|image", "mcp__notes"),
                tool("save", {"text": "hello"}, "was saved", "mcp__notes"),
                DONE,
            ],
            files=_MCP,
        ),
        "mcp-resources": Run(
            [
                tool("list_mcp_resources", {}, "notes://guide"),
                tool("list_mcp_resource_templates", {}, "resourceTemplates"),
                tool("read_mcp_resource", {"server": "notes", "uri": "notes://guide"}, "checked twice"),
                DONE,
            ],
            files=_MCP,
        ),
        "stash-and-rebase": chores.STASH_AND_REBASE,
        "crashes": chores.CRASHES,
        "node-script": chores.NODE_SCRIPT,
    },
    "codex.default-model": {
        "script-runs-several": Run(
            [
                _script(
                    'const all = await Promise.all(["calc", "odd"].map(n => '
                    "tools.exec_command({cmd: `wc -l ${n}.py`})));\nall.forEach(r => text(r.output));",
                    "4 odd.py",
                ),
                DONE,
            ]
        ),
        "script-fails": Run(
            [
                _script(
                    'await tools.exec_command({cmd: "touch made.txt"}); throw new Error("no " + "luck");',
                    "no luck",
                ),
                DONE,
            ],
            leaves="test -e made.txt",
        ),
        "script-is-awaited": Run(
            [
                _script(
                    '// @exec: {"yield_time_ms": 100}\n'
                    'text((await tools.exec_command({cmd: "sleep 2; cat old.txt"})).output);',
                    "cell ID",
                ),
                tool("wait", {"cell_id": Seen(r"cell ID (\w+)")}, "no longer needed"),
                DONE,
            ]
        ),
        "script-calls-mcp": Run(
            [_script('text(await tools.mcp__notes__save({text: "hello"}));', "was saved"), DONE], files=_MCP
        ),
        "clock-and-messages": Run(
            [
                tool("sleep", {"duration_ms": 100}, "(?i)sleep", "clock"),
                _script("text(await tools.clock__curr_time({}));", "UTC"),
                tool("send_message_to_user_async", {"message": "Nearly there."}, "accepted"),
                tool("list_agent_models", {}, "gpt"),
                DONE,
            ]
        ),
        "follow-up-to-agent": Run(
            [
                step("Delegating.", ("delegate", HELPER)),
                tool("list_agents", {}, "/root/helper", "collaboration"),
                tool(
                    "followup_task",
                    {"target": "helper", "message": "Now run the test, helper."},
                    None,
                    "collaboration",
                ),
                tool("wait_agent", {"timeout_ms": 60_000}, None, "collaboration"),
                DONE,
            ],
            helpers={'"recipient":"/root/helper"': [READ, step("It subtracts."), FAILING, step("It fails.")]},
        ),
    },
}
