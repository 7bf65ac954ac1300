"""Claude Code with MCP servers, skills, commands, agents and memory files."""

from dataclasses import replace

from support.harnesses.props import (
    HELPER,
    MCP_COMMAND,
    MCP_SERVER,
    RULE,
    SKILL,
    UNCOMMITTED,
    png,
)
from support.harnesses.scenario import (
    DONE,
    FAILING,
    READ,
    Run,
    step,
    tool,
)
from support.scripted_model import Seen

_MCP = MCP_SERVER | {"~/.claude.json": {"mcpServers": {"notes": MCP_COMMAND}}}
_WITH_MCP = "USUAL --allowedTools mcp__notes"
_REVIEWER = "---\nname: reviewer\ndescription: Reviews code\ntools: Read\n---\nYou review sums.\n"


def _load(*names):
    return tool("ToolSearch", {"query": f"select:{','.join(names)}"}, "tool_reference")


SCENARIOS = {
    "claude-code": {
        "mcp-tools": Run(
            [
                _load("mcp__notes__shout", "mcp__notes__fail", "mcp__notes__count"),
                tool("mcp__notes__shout", {"text": "hello"}, "HELLO"),
                tool("mcp__notes__fail", {}, "tracker is down"),
                tool("mcp__notes__count", {"text": "hello"}, "letters"),
                DONE,
            ],
            _WITH_MCP,
            files=_MCP,
        ),
        "mcp-server-writes": Run(
            [
                _load("mcp__notes__save", "mcp__notes__history"),
                tool("mcp__notes__save", {"text": "hello"}, "was saved"),
                tool("mcp__notes__history", {}, "history: Start"),
                DONE,
            ],
            f"{_WITH_MCP} --mcp-config .mcp.json",
            files=MCP_SERVER | {".mcp.json": {"mcpServers": {"notes": MCP_COMMAND}}},
        ),
        "mcp-picture-and-long-result": Run(
            [
                _load("mcp__notes__draw", "mcp__notes__dump"),
                tool("mcp__notes__draw", {}, "base64"),
                tool("mcp__notes__dump", {}, "saved to|ticket 00001"),
                DONE,
            ],
            _WITH_MCP,
            files=_MCP,
        ),
        "mcp-resources-and-prompt": Run(
            [
                _load("ListMcpResourcesTool", "ReadMcpResourceTool"),
                tool("ListMcpResourcesTool", {}, "notes://guide"),
                tool("ReadMcpResourceTool", {"server": "notes", "uri": "notes://guide"}, "checked twice"),
                DONE,
            ],
            _WITH_MCP,
            "/mcp__notes__triage",
            files=_MCP,
            sent=("tickets by age",),
        ),
        "skill": Run(
            [tool("Skill", {"skill": "sums"}, "sums"), FAILING, DONE],
            files={".claude/skills/sums/SKILL.md": SKILL},
            sent=("check sums twice",),
        ),
        "forked-skill": Run(
            [tool("Skill", {"skill": "sums"}, "sums"), DONE],
            helpers={"Always check sums twice": [READ, step("It subtracts.")]},
            files={"~/.claude/skills/sums/SKILL.md": SKILL.replace("name:", "context: fork\nname:")},
        ),
        "own-command": Run(
            [FAILING, DONE],
            prompt="/look the sign",
            files={
                ".claude/commands/look.md": "Look at $ARGUMENTS in @calc.py. History: !`git log --format=%s`\n"
            },
            sent=("Look at the sign", "History: Start"),
        ),
        "own-agent": Run(
            [
                tool(
                    "Agent",
                    {
                        "description": "Review",
                        "prompt": HELPER,
                        "subagent_type": "reviewer",
                        "run_in_background": False,
                    },
                    "It subtracts",
                ),
                DONE,
            ],
            helpers={HELPER: [READ, step("It subtracts.")]},
            files={".claude/agents/reviewer.md": _REVIEWER},
            sent=("You review sums",),
        ),
        "session-as-agent": Run(
            [READ, DONE],
            "USUAL --agent reviewer --effort low",
            files={"~/.claude/agents/reviewer.md": _REVIEWER},
            sent=("You review sums",),
        ),
        "memory-files": Run(
            [step("Reading.", ("read", "lib/util.py")), DONE],
            files={
                "CLAUDE.md": "See @docs/style.md\n",
                "docs/style.md": RULE,
                "~/.claude/CLAUDE.md": "Answer briefly, please.",
                "lib/CLAUDE.md": "This folder is old.",
                "lib/util.py": "pass\n",
                ".claude/rules/python.md": "---\npaths: ['**/*.py']\n---\nPython is typed here.\n",
            },
            sent=(RULE, "Answer briefly, please", "This folder is old", "Python is typed here"),
        ),
        "saves-a-memory": Run(
            [
                tool(
                    "Write",
                    {
                        "file_path": Seen(r"(/[\w/-]+/\.claude/projects/[\w-]+/memory/)", "{}sums.md".format),
                        "content": RULE,
                    },
                    "created",
                ),
                DONE,
            ],
            leaves="ls ~/.claude/projects/*/memory/sums.md",
        ),
        "init-command": Run(
            [step("Writing it.", ("write", "CLAUDE.md", RULE)), DONE],
            prompt="/init",
            leaves="test -e CLAUDE.md",
        ),
        "security-review": Run(
            [replace(READ, gives=r"return a \* b"), DONE],
            prompt="/security-review",
            before=f"{UNCOMMITTED}; git commit -qam Multiply",
            sent=(r"a \* b",),
        ),
        "mentioned-files": Run(
            [DONE],
            prompt="Compare @calc.py with @shot.png and @notes",
            files={"shot.png": png()},
            sent=("return a - b", "base64"),
        ),
    }
}
