"""Commands that the user's own settings tell a harness to run: hooks, MCP servers, tests and linters.

They are read before the harness starts, so it cannot add to them. A record need not mention them.
"""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from firsthand.run.settings import read_dotenv, read_json, read_toml, read_yaml
from firsthand_proto.errors import FirsthandError

_SETTINGS = {
    "claude-code": (".claude/settings.json", ".claude/settings.local.json", ".mcp.json", ".claude.json"),
    "codex": (".codex/config.toml", ".codex/hooks.json"),
    "gemini-cli": (".gemini/settings.json",),
    "opencode": (
        "opencode.json",
        "opencode.jsonc",
        ".config/opencode/opencode.json",
        ".config/opencode/opencode.jsonc",
    ),
    "cline": (".cline/data/settings/cline_mcp_settings.json",),
    "openhands": (".openhands/mcp.json", ".openhands/hooks.json"),
    "aider": (".aider.conf.yml", ".env"),
}
_MOVED_HOMES = {".claude/": "CLAUDE_CONFIG_DIR", ".codex/": "CODEX_HOME", ".config/": "XDG_CONFIG_HOME"}
_COMMAND_KEYS = ("command", "notify", "apiKeyHelper")
_READERS: dict[str, Callable[[Path], object]] = {".toml": read_toml, ".yml": read_yaml, ".env": read_dotenv}


def configured_commands(workspace: Path, environ: Mapping[str, str]) -> dict[str, list[str]]:
    """By harness."""
    found = {
        harness: [
            command for name in names for path in _copies(name, workspace, environ) for command in _read(path)
        ]
        for harness, names in _SETTINGS.items()
    }
    found["aider"] += filter(None, (environ.get("AIDER_TEST_CMD"), environ.get("AIDER_LINT_CMD")))
    return {harness: sorted(set(commands)) for harness, commands in found.items() if commands}


def _copies(name: str, workspace: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    yield workspace / name
    yield from (folder / name for folder in workspace.parents if os.path.exists(folder / ".git"))
    yield Path(environ.get("HOME", "/"), name)
    for prefix, variable in _MOVED_HOMES.items():
        if name.startswith(prefix) and environ.get(variable):
            yield Path(environ[variable], name.removeprefix(prefix))


def _read(path: Path) -> list[str]:
    # A file that cannot be read configures nothing; its harness will say what is wrong with it.
    with contextlib.suppress(FirsthandError, RecursionError):
        return list(_commands(_READERS.get(path.suffix or path.name, read_json)(path)))
    return []


def _commands(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _commands(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if re.fullmatch(r"(AIDER_)?(test|lint)[-_]cmd", str(key), re.IGNORECASE):
                yield from map(str, item if isinstance(item, list) else [item])
            elif key not in _COMMAND_KEYS or isinstance(item, dict):
                yield from _commands(item)
            elif isinstance(item, list):
                yield shlex.join(map(str, item))
            elif isinstance(item, str):
                arguments = value.get("args")
                yield shlex.join([item, *map(str, arguments)]) if isinstance(arguments, list) else item
