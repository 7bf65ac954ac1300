"""Gemini CLI's own tools."""

from support.harnesses import chores
from support.harnesses.props import (
    HELPER,
    MCP_COMMAND,
    MCP_SERVER,
    PDF,
    REVIEWER,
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
from support.scripted_model import Call, Reply, Seen

_PID = Seen(r"PID:? (\d+)", int)
_SETTINGS = "~/.gemini/settings.json"
_MCP = MCP_SERVER | {_SETTINGS: {"mcpServers": {"notes": MCP_COMMAND}}}

SCENARIOS = {
    "gemini-cli": {
        "list-and-glob": Run(
            [
                tool("list_directory", {"dir_path": "."}, "noisy.py"),
                tool("glob", {"pattern": "*.txt"}, "old.txt"),
                tool("read_file", {"file_path": "noisy.py", "start_line": 2, "end_line": 2}, "dull log"),
                tool("read_file", {"file_path": "absent.txt"}, "not found"),
                DONE,
            ]
        ),
        "picture-and-pdf": Run(
            [
                tool("read_file", {"file_path": "shot.png"}, None),
                tool("read_file", {"file_path": "spec.pdf"}, None),
                DONE,
            ],
            files={"shot.png": png(), "spec.pdf": PDF},
            sent=("inlineData[^}]*image/png|image/png[^}]*data", '"mimeType": "application/pdf'),
        ),
        "todos-and-topic": Run(
            [
                tool(
                    "update_topic",
                    {"title": "Sums", "summary": "Fixing add.", "strategic_intent": "Fix it."},
                    "Sums",
                ),
                tool(
                    "write_todos", {"todos": [{"description": "Fix add", "status": "in_progress"}]}, "Fix add"
                ),
                DONE,
            ]
        ),
        "task-tracker": Run(
            [
                tool(
                    "tracker_create_task",
                    {"title": "Fix add", "description": "It subtracts.", "type": "task"},
                    "Created",
                ),
                tool(
                    "tracker_update_task", {"id": Seen(r"Created task (\w+)"), "status": "closed"}, "Updated"
                ),
                tool("tracker_list_tasks", {}, "Fix add"),
                tool("tracker_visualize", {}, None),
                DONE,
            ],
            files={_SETTINGS: {"experimental": {"taskTracker": True}}},
        ),
        "background-output": Run(
            [
                step("Starting.", ("start", "echo up-$((6 * 7)); sleep 100")),
                tool("list_background_processes", {}, "RUNNING"),
                tool("read_background_output", {"pid": _PID, "delay_ms": 500}, "up-42"),
                DONE,
            ]
        ),
        "web-search": Run(
            [tool("google_web_search", {"query": "addition"}, "made by adding"), DONE],
            asides={'"googleSearch"': Reply("Sums are made by adding.")},
        ),
        "web-fetch": Run(
            [
                tool(
                    "web_fetch",
                    {"prompt": "Sum up http://127.0.0.1:8123/"},
                    "(?i)private|blocked|skipped|fail",
                ),
                DONE,
            ],
        ),
        "skill": Run(
            [tool("activate_skill", {"name": "sums"}, "check sums twice"), DONE],
            files={".gemini/skills/sums/SKILL.md": SKILL},
        ),
        "plan-mode": Run(
            [
                tool("enter_plan_mode", {"reason": "To think."}, "(?i)plan mode"),
                tool(
                    "write_file",
                    {
                        "file_path": Seen(r"(/[\w/-]+/\.gemini/tmp/[\w/-]+/plans)", "{}/fix.md".format),
                        "content": "1. Add.\n",
                    },
                    "created",
                ),
                tool("exit_plan_mode", {"plan_filename": "fix.md"}, "approved"),
                DONE,
            ]
        ),
        "loose-edit": Run(
            [
                READ,
                step(
                    "Fixing it.",
                    ("edit", "calc.py", "def add(a, b):\n  return a - b", "def add(a, b):\n  return a + b"),
                    gives="Successfully",
                ),
                DONE,
            ]
        ),
        "own-agent": Run(
            [tool("invoke_agent", {"agent_name": "reviewer", "prompt": HELPER}, "It subtracts"), DONE],
            helpers={
                "You review sums": [
                    READ,
                    step("Reporting.", Call("complete_task", {"result": "It subtracts."})),
                ]
            },
            files={"~/.gemini/agents/reviewer.md": REVIEWER},
        ),
        "mcp-tools": Run(
            [
                tool("mcp_notes_shout", {"text": "hello"}, "HELLO"),
                tool("mcp_notes_fail", {}, "tracker is down"),
                tool("mcp_notes_save", {"text": "hello"}, "was saved"),
                DONE,
            ],
            files=_MCP,
        ),
        "mcp-resources": Run(
            [
                tool("list_mcp_resources", {}, "notes://guide"),
                tool("read_mcp_resource", {"uri": "notes://guide"}, "checked twice"),
                DONE,
            ],
            files=_MCP,
        ),
        "build": chores.BUILD,
        "files-and-links": chores.FILES_AND_LINKS,
    }
}
