"""Claude Code's own tools."""

from dataclasses import replace

from support.harnesses import chores
from support.harnesses.props import (
    HELPER,
    NOTEBOOK,
    PDF,
    png,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    PASSING,
    READ,
    Run,
    shell,
    step,
    tool,
)
from support.scripted_model import Reply, Seen

_WORKFLOW = f"""export const meta = {{name: "look", description: "Look at the code"}};
return await agent("{HELPER}");"""
_SEARCHED = (
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "addition"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_1",
        "content": [{"type": "web_search_result", "title": "On sums", "url": "https://example.org/sums"}],
    },
)
_LOOKING = {HELPER: [READ, step("It subtracts.")]}
_AGENT = {"description": "Read calc.py", "prompt": HELPER, "subagent_type": "general-purpose"}


def _load(names):
    return tool("ToolSearch", {"query": f"select:{names}"}, "tool_reference")


SCENARIOS = {
    "claude-code": {
        "glob-and-grep": Run(
            [
                tool("Glob", {"pattern": "*.py"}, "noisy.py"),
                tool("Grep", {"pattern": "def add", "output_mode": "content"}, "1:def add"),
                DONE,
            ],
            "USUAL --allowedTools Glob,Grep",
        ),
        "search-in-shell": Run(
            [shell("grep -rn 'def add' . && find . -name 'o*.py' && rg -c print", "odd.py"), DONE]
        ),
        "read-picture": Run(
            [tool("Read", {"file_path": "PROJECT/shot.png"}, "base64"), DONE],
            files={"shot.png": png(3000, 2200)},
        ),
        "read-pdf": Run(
            [tool("Read", {"file_path": "PROJECT/spec.pdf"}, "PDF"), DONE],
            files={"spec.pdf": PDF},
            sent=("application/pdf",),
        ),
        "read-odd-files": Run(
            [
                tool("Read", {"file_path": "PROJECT/noisy.py", "offset": 2, "limit": 1}, "dull log"),
                tool("Read", {"file_path": "PROJECT/empty.txt"}, "empty"),
                tool("Read", {"file_path": "PROJECT/absent.txt"}, "does not exist"),
                READ,
                step("Again.", ("read", "calc.py")),
                DONE,
            ],
            files={"empty.txt": ""},
        ),
        "notebook": Run(
            [
                step("Reading.", ("read", "sums.ipynb"), gives="2 - 3"),
                _load("NotebookEdit"),
                tool(
                    "NotebookEdit",
                    {"notebook_path": "PROJECT/sums.ipynb", "cell_id": "one", "new_source": "print(2 + 3)"},
                    "Updated",
                ),
                DONE,
            ],
            files={"sums.ipynb": NOTEBOOK},
        ),
        "replace-all-in-crlf": Run(
            [
                step("Reading.", ("read", "dos.txt")),
                tool(
                    "Edit",
                    {
                        "file_path": "PROJECT/dos.txt",
                        "old_string": "red",
                        "new_string": "blue",
                        "replace_all": True,
                    },
                    "updated",
                ),
                step("Overwriting.", ("write", "dos.txt", "green  \n")),
                DONE,
            ],
            files={"dos.txt": b"red\r\nred\r\n"},
            leaves="grep green dos.txt",
        ),
        "file-changed-by-command": Run(
            [READ, shell("echo '# checked' >> calc.py"), EDIT, PASSING, DONE],
        ),
        "task-list": Run(
            [
                _load("TaskCreate,TaskUpdate,TaskList,TaskGet"),
                tool("TaskCreate", {"subject": "Fix add", "description": "It subtracts."}, "created"),
                tool("TaskUpdate", {"taskId": "1", "status": "completed"}, "Updated"),
                tool("TaskGet", {"taskId": "1"}, "It subtracts"),
                tool("TaskList", {}, r"\[completed\]"),
                DONE,
            ],
            "USUAL --allowedTools TaskCreate",
        ),
        "cron": Run(
            [
                _load("CronCreate,CronList,CronDelete"),
                tool(
                    "CronCreate",
                    {"cron": "7 3 1 1 *", "prompt": "Run the tests", "durable": True},
                    "Scheduled",
                ),
                tool("CronList", {}, "Run the tests"),
                tool("CronDelete", {"id": Seen(r"job ([0-9a-f]{8})")}, "Cancelled"),
                tool("ScheduleWakeup", {"stop": True}, "(?i)loop"),
                DONE,
            ]
        ),
        "worktree-with-changes-stays": Run(
            [
                _load("EnterWorktree,ExitWorktree"),
                tool("EnterWorktree", {"name": "try"}, "Created worktree"),
                shell("touch new.txt; pwd", "worktrees/try"),
                tool("ExitWorktree", {"action": "remove", "discard_changes": True}, "uncommitted file"),
                DONE,
            ]
        ),
        "worktree-is-removed": Run(
            [
                _load("EnterWorktree,ExitWorktree"),
                tool("EnterWorktree", {"name": "try"}, "Created worktree"),
                FAILING,
                tool("ExitWorktree", {"action": "remove"}, "removed"),
                DONE,
            ]
        ),
        "monitor": Run(
            [
                _load("Monitor"),
                tool(
                    "Monitor",
                    {"description": "Ticks", "timeout_ms": 30_000, "command": "echo tick-$((6 * 7))"},
                    "Monitor started",
                ),
                shell("sleep 1.5"),
                DONE,
            ],
            "USUAL --allowedTools Monitor",
            sent=("tick-42",),
        ),
        "stop-background-job": Run(
            [
                step("Starting.", ("start", "echo up; sleep 100")),
                tool("Read", {"file_path": Seen(r"written to: (\S+\.output)")}, r"\\tup|empty|shorter"),
                _load("TaskStop"),
                tool("TaskStop", {"task_id": Seen(r"with ID: (\w+)")}, "stopped"),
                DONE,
            ]
        ),
        "command-times-out": Run(
            [
                tool(
                    "Bash",
                    {"command": "python3 -c 'import time; time.sleep(8)'", "timeout": 1000},
                    "timed out|timeout|background",
                ),
                DONE,
            ]
        ),
        "folder-carries-over": Run(
            [
                shell("cd notes"),
                shell("touch here.txt; pwd", "project/notes"),
                shell("cd / && ls", "reset"),
                DONE,
            ]
        ),
        "web-fetch-fails": Run(
            [
                _load("WebFetch"),
                tool(
                    "WebFetch",
                    {"url": "https://127.0.0.1:8123/", "prompt": "Sum it up."},
                    "(?i)refused|unable|fail|error",
                ),
                DONE,
            ],
            "USUAL --allowedTools WebFetch",
            files={"~/.claude/settings.json": {"skipWebFetchPreflight": True}},
        ),
        "web-search": Run(
            [_load("WebSearch"), tool("WebSearch", {"query": "addition"}, "On sums"), DONE],
            "USUAL --allowedTools WebSearch",
            asides={"Perform a web search": Reply("Sums are made by adding.", hosted=_SEARCHED)},
        ),
        "report-findings": Run(
            [
                tool(
                    "ReportFindings",
                    {
                        "findings": [
                            {"file": "calc.py", "summary": "It subtracts.", "failure_scenario": "2 + 3"}
                        ]
                    },
                    "(?i)finding",
                ),
                tool("ListAgents", {}, "(?i)agent|session"),
                DONE,
            ]
        ),
        "workflow": Run(
            [tool("Workflow", {"script": _WORKFLOW}, "(?i)launched|started"), shell("sleep 1.9"), DONE],
            "USUAL --allowedTools Workflow",
            helpers=_LOOKING,
        ),
        "agent-in-background": Run(
            [tool("Agent", _AGENT | {"run_in_background": True}, "launched"), DONE],
            helpers=_LOOKING,
            sent=("task-notification",),
        ),
        "agent-in-worktree": Run(
            [
                tool("Agent", _AGENT | {"run_in_background": False, "isolation": "worktree"}, "It is fixed"),
                DONE,
            ],
            helpers={
                HELPER: [shell("sed -i 's/a - b/a + b/' calc.py; pwd", "worktrees"), step("It is fixed.")]
            },
        ),
        "message-to-agent": Run(
            [
                tool("Agent", _AGENT | {"run_in_background": False}, "It subtracts"),
                _load("SendMessage"),
                tool(
                    "SendMessage",
                    {
                        "to": Seen(r"agentId: (\w+)"),
                        "summary": "Test",
                        "message": "Now run the test, helper.",
                    },
                    "(?i)resum",
                ),
                DONE,
            ],
            helpers=_LOOKING,
        ),
        "two-agents-at-once": Run(
            [
                step("Delegating twice.", ("delegate", HELPER), ("delegate", "Run the test, other helper.")),
                DONE,
            ],
            helpers=_LOOKING | {"Run the test, other helper.": [FAILING, step("It fails.")]},
        ),
        "commit-and-push": replace(chores.COMMIT_AND_PUSH, sent=("1 passed",)),
        "shell-syntax": chores.SHELL_SYNTAX,
        "virtual-environment": chores.VIRTUAL_ENVIRONMENT,
    }
}
