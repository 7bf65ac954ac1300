"""Commands that the user's own settings tell a harness to run: hooks, MCP servers, tests and linters.

They are read before the harness starts, so it cannot add to them. A record need not mention them.
"""

import contextlib
import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text

_LARGEST_FILE = 8 << 20
_SETTINGS = {
    "claude-code": (".claude/settings.json", ".claude/settings.local.json", ".mcp.json", ".claude.json"),
    "codex": (".codex/config.toml", ".codex/hooks.json"),
    "gemini-cli": (".gemini/settings.json",),
    "opencode": ("opencode.json", ".config/opencode/opencode.json"),
    "cline": (".cline/data/settings/cline_mcp_settings.json",),
    "openhands": (".openhands/mcp.json", ".openhands/hooks.json"),
    "aider": (".aider.conf.yml",),
}
_MOVED_HOMES = {".claude/": "CLAUDE_CONFIG_DIR", ".codex/": "CODEX_HOME", ".config/": "XDG_CONFIG_HOME"}
_COMMAND_KEYS = ("command", "notify", "apiKeyHelper")
_AIDER_SETTING = re.compile(r"^(?:test|lint)[-_]cmd:(.*(?:\n[ \t]*- .*)*)", re.MULTILINE)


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
    yield Path(environ.get("HOME", "/"), name)
    for prefix, variable in _MOVED_HOMES.items():
        if name.startswith(prefix) and environ.get(variable):
            yield Path(environ[variable], name.removeprefix(prefix))


def _read(path: Path) -> list[str]:
    # A file that cannot be read configures nothing; its harness will say what is wrong with it.
    with contextlib.suppress(OSError, ValueError, RecursionError, FormatError):
        if os.path.isfile(path) and path.stat().st_size <= _LARGEST_FILE:
            text = decode_text(path.read_bytes())
            if path.suffix == ".yml":
                return list(_aider_commands(text))
            return list(_commands(tomllib.loads(text) if path.suffix == ".toml" else json.loads(text)))
    return []


def _aider_commands(text: str) -> Iterator[str]:
    for value in _AIDER_SETTING.findall(re.sub(r"\r\n?", "\n", text)):
        for item in filter(None, map(str.strip, re.split(r"\n[ \t]*- ", value))):
            yield shlex.split(item, comments=True)[0] if item[0] in "'\"" else item.partition(" #")[0].strip()


def _commands(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _commands(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _COMMAND_KEYS or isinstance(item, dict):
                yield from _commands(item)
            elif isinstance(item, list):
                yield shlex.join(map(str, item))
            elif isinstance(item, str):
                arguments = value.get("args")
                yield shlex.join([item, *map(str, arguments)]) if isinstance(arguments, list) else item
