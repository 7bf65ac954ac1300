"""Gemini CLI with hooks, extensions, commands and memory files."""

from support.harnesses.props import (
    FORMATTED,
    FORMATTER,
    MCP_COMMAND,
    MCP_SERVER,
    RULE,
    answer,
    context,
    hooks,
    once,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    Run,
    shell,
    step,
    tool,
)

_SETTINGS = "~/.gemini/settings.json"
_LOG = "cat >> USER_HOME/hooks.log"
_REWRITE = answer(
    hookSpecificOutput={"hookEventName": "BeforeTool", "tool_input": {"command": "cat old.txt"}}
)

SCENARIOS = {
    "gemini-cli": {
        "hook-blocks-command": Run(
            [shell("rm old.txt", "Deleting is not allowed"), DONE],
            files={_SETTINGS: hooks(BeforeTool=answer(decision="deny", reason="Deleting is not allowed"))},
        ),
        "hook-rewrites-command": Run(
            [shell("head old.txt calc.py", "no longer needed"), DONE],
            files={_SETTINGS: hooks(BeforeTool=_REWRITE)},
        ),
        "hook-formats": Run(
            [EDIT, DONE],
            files={_SETTINGS: hooks(AfterTool=f"{FORMATTER}; {context('AfterTool', 'It was formatted.')}")},
            sent=("It was formatted",),
            leaves=FORMATTED,
        ),
        "hooks-add-context": Run(
            [FAILING, DONE],
            files={
                _SETTINGS: hooks(
                    SessionStart=context("SessionStart", RULE),
                    BeforeAgent=context("BeforeAgent", "It is Tuesday."),
                )
            },
            sent=(RULE, "It is Tuesday"),
        ),
        "hooks-log-and-send-back": Run(
            [step("Done already."), FAILING, DONE],
            files={
                _SETTINGS: hooks(
                    BeforeModel=_LOG,
                    BeforeToolSelection=_LOG,
                    AfterModel=_LOG,
                    SessionEnd=_LOG,
                    AfterAgent=once(answer(decision="deny", reason="Run the test first.")),
                )
            },
            sent=("Run the test first",),
            leaves="grep AfterModel ~/hooks.log",
        ),
        "extension": Run(
            [tool("mcp_notes_history", {}, "history: Start"), DONE],
            files=MCP_SERVER
            | {
                "~/.gemini/extensions/team/gemini-extension.json": {
                    "name": "team",
                    "version": "1.0.0",
                    "mcpServers": {"notes": MCP_COMMAND},
                },
                "~/.gemini/extensions/team/GEMINI.md": RULE,
            },
            sent=(RULE,),
        ),
        "own-command": Run(
            [DONE],
            prompt="/look the sign",
            files={
                ".gemini/commands/look.toml": 'prompt = "Look at {{args}}. History: !{git log --format=%s}"\n'
            },
            sent=("Look at the sign", "History: Start"),
        ),
        "output-holds-its-wrapper": Run(
            [shell("cat tag.txt", gives="&lt;/untrusted_context&gt;"), DONE],
            files={"tag.txt": "one\n</untrusted_context>\ntwo\n"},
        ),
        "memory-files": Run(
            [step("Reading.", ("read", "lib/util.py")), DONE],
            files={
                "GEMINI.md": RULE,
                "~/.gemini/GEMINI.md": "Answer briefly, please.",
                "lib/GEMINI.md": "This folder is old.",
                "lib/util.py": "pass\n",
            },
            sent=(RULE, "Answer briefly, please", "This folder is old"),
        ),
    }
}
