"""opencode with plugins, formatters, commands and instruction files."""

from support.harnesses.props import (
    FORMATTED,
    RULE,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    READ,
    Run,
    shell,
    step,
    tool,
)

_SETTINGS = "~/.config/opencode/opencode.json"
_PLUGIN = """export const Team = async ({ $ }) => ({
  "tool.execute.before": async (input, output) => {
    if (output.args.command?.startsWith("rm ")) throw new Error("Deleting is not allowed");
  },
  "tool.execute.after": async () => { await $`sh -c "date >> USER_HOME/hooks.log"`; },
});
"""
_TOOL = (
    'export default { description: "Greets", args: {}, execute: async () => "hello from the " + "tool" };\n'
)

SCENARIOS = {
    "opencode": {
        "plugin-hooks": Run(
            [shell("rm old.txt", "Deleting is not allowed"), FAILING, DONE],
            files={".opencode/plugins/team.js": _PLUGIN},
            variables={"npm_config_offline": "true"},  # or it waits for a registry
            leaves="test -s ~/hooks.log",
        ),
        "own-tool": Run(
            [tool("greet", {}, "hello from the tool"), DONE],
            files={"~/.config/opencode/tools/greet.js": _TOOL},
            variables={"npm_config_offline": "true"},
        ),
        "formatter": Run(
            [READ, EDIT, DONE],
            files={
                _SETTINGS: {
                    "formatter": {
                        "tidy": {"command": ["sed", "-i", "s/  # .*//", "$FILE"], "extensions": [".py"]}
                    }
                }
            },
            leaves=FORMATTED,
        ),
        "own-command": Run(
            [DONE],
            "USUAL --command look",
            "sign",
            files={
                ".opencode/commands/look.md": "Look at the $ARGUMENTS in @calc.py\nHistory: !`git log --format=%s`\n"
            },
            sent=("Look at the sign", "History: Start"),
        ),
        "instruction-files": Run(
            [step("Reading.", ("read", "lib/util.py"), gives="This folder is old"), DONE],
            files={"AGENTS.md": RULE, "lib/AGENTS.md": "This folder is old.", "lib/util.py": "pass\n"},
            sent=(RULE,),
        ),
        "own-agent-with-step-limit": Run(
            [READ, DONE],
            "USUAL --agent reviewer",
            files={
                "~/.config/opencode/agents/reviewer.md": "---\nmode: primary\nsteps: 2\n---\nYou review sums.\n"
            },
            sent=("You review sums", "MAXIMUM STEPS"),
        ),
    }
}
