"""opencode's own tools."""

from support.harnesses import chores
from support.harnesses.props import (
    HELPER,
    MCP_SERVER,
    SERVE,
    SKILL,
    png,
)
from support.harnesses.scenario import (
    DONE,
    READ,
    Run,
    step,
    tool,
)
from support.scripted_model import Seen

_SETTINGS = "~/.config/opencode/opencode.json"
_MCP = MCP_SERVER | {
    _SETTINGS: {"mcp": {"notes": {"type": "local", "command": ["python3", "USER_HOME/notes_server.py"]}}}
}
_PATCH = """*** Begin Patch
*** Update File: calc.py
@@
-    return a - b
+    return a + b
*** Delete File: old.txt
*** End Patch"""
_TASK = {"description": "Read calc.py", "prompt": HELPER, "subagent_type": "explore"}

SCENARIOS = {
    "opencode": {
        "glob-and-grep": Run(
            [
                tool("glob", {"pattern": "*.py"}, "noisy.py"),
                tool("grep", {"pattern": "def add"}, "Line 1"),
                tool("read", {"filePath": "PROJECT"}, "entries"),
                tool("read", {"filePath": "PROJECT/absent.txt"}, "not found"),
                DONE,
            ]
        ),
        "read-picture": Run(
            [tool("read", {"filePath": "PROJECT/shot.png"}, "Image read"), DONE],
            files={
                "shot.png": png(),
                _SETTINGS: {
                    "provider": {
                        "mock": {
                            "models": {"m1": {"modalities": {"input": ["text", "image"], "output": ["text"]}}}
                        }
                    }
                },
            },
            sent=("data:image/png",),
        ),
        "todos": Run(
            [
                tool(
                    "todowrite",
                    {"todos": [{"content": "Fix add", "status": "pending", "priority": "high"}]},
                    "Fix add",
                ),
                DONE,
            ]
        ),
        "command-options": Run(
            [
                tool("bash", {"command": "pwd", "workdir": "PROJECT/notes"}, "project/notes"),
                tool("bash", {"command": "sleep 60", "timeout": 1000}, "timeout"),
                DONE,
            ]
        ),
        "web-fetch": Run(
            [SERVE, tool("webfetch", {"url": "http://127.0.0.1:8123/old.txt"}, "no longer needed"), DONE]
        ),
        "skill": Run(
            [tool("skill", {"name": "sums"}, "check sums twice"), DONE],
            files={".opencode/skills/sums/SKILL.md": SKILL},
        ),
        "patch": Run(
            [tool("apply_patch", {"patchText": _PATCH}, "Success"), DONE],
            "USUAL -m mock/gpt-5",
            files={_SETTINGS: {"provider": {"mock": {"models": {"gpt-5": {}}}}}},
        ),
        "agent-taken-up-again": Run(
            [
                tool("task", _TASK, "It subtracts"),
                tool(
                    "task",
                    _TASK | {"prompt": "Look again, helper.", "task_id": Seen(r"ses_\w{20,}")},
                    "It still does",
                ),
                DONE,
            ],
            helpers={f'"content":"{HELPER}': [READ, step("It subtracts."), step("It still does.")]},
        ),
        "mcp-tools": Run(
            [
                tool("notes_shout", {"text": "hello"}, "HELLO"),
                tool("notes_fail", {}, "tracker is down"),
                tool("notes_save", {"text": "hello"}, "was saved"),
                DONE,
            ],
            files=_MCP,
        ),
        "dev-server": chores.DEV_SERVER,
    }
}
