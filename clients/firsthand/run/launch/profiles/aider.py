"""aider's options, and its history files."""

import glob
import os
import secrets
from pathlib import Path
from typing import Any

from firsthand.run.launch import providers
from firsthand.run.launch.network import network_settings
from firsthand.run.launch.plan import Plan
from firsthand.run.settings import merged, read_dotenv, read_yaml
from firsthand.run.witness.follower import Earlier, RecordPlace

_URL_VARIABLES = frozenset(name for provider in providers.ALL for name in provider.variables)


class _Options:
    """aider takes each option from its command line, else the environment, else its YAML files."""

    def __init__(self, plan: Plan, top: Path) -> None:
        self._command = plan.command
        folders = (plan.home, top, plan.cwd)
        named = plan.command.value("-c", "--config")
        paths = [folder / ".aider.conf.yml" for folder in folders] + ([plan.path(named)] if named else [])
        self._files = merged(*map(read_yaml, paths))
        self.environ = dict(plan.environ)
        extra = [plan.path(path) for path in self.all("env-file")]
        self.dotenv = merged(
            *(read_dotenv(path) for path in (*(folder / ".env" for folder in folders), *extra))
        )
        self.environ |= self.dotenv

    def all(self, name: str) -> list[str]:
        found: Any = self._command.values(f"--{name}") or self.environ.get(
            f"AIDER_{name.upper().replace('-', '_')}"
        )
        found = found or self._files.get(name) or []
        return [str(value) for value in (found if isinstance(found, list) else [found])]

    def last(self, name: str) -> str | None:
        return next(reversed(self.all(name)), None)

    def is_on(self, name: str) -> bool:
        if self._command.has(f"--{name}", f"--no-{name}"):
            return not self._command.has(f"--no-{name}")
        return (self.last(name) or "").lower() in ("true", "yes", "on", "1")


def prepare(plan: Plan) -> None:
    """Finds its base URLs and its history, which two runs must not share."""
    top = plan.up_to_git_root()[-1]
    options = _Options(plan, top)
    _route(plan, options)

    chat = plan.path(options.last("chat-history-file") or str(top / ".aider.chat.history.md"))
    logs = [plan.path(path) for path in options.all("llm-history-file")[-1:]]
    restores = options.is_on("restore-chat-history")
    if not plan.claim(chat) and not restores and plan.command.start is not None:
        # Two aiders' lines would be interleaved in one file, with nothing to tell them apart.
        folder = top / f".aider.run-{secrets.token_hex(4)}"
        folder.mkdir()
        chat, logs = folder / chat.name, [folder / log.name for log in logs]
        plan.command.append(f"--chat-history-file={chat}", *(f"--llm-history-file={log}" for log in logs))
        plan.remarks.append(f"another run is writing aider's history here, so this one's is {chat}")
    root = Path(os.path.commonpath([path.parent for path in (chat, *logs)]))
    patterns = tuple(glob.escape(path.relative_to(root).as_posix()) for path in (chat, *logs))
    plan.record = RecordPlace(root, patterns, Earlier.RESUMED if restores else Earlier.SHARED)


def _route(plan: Plan, options: _Options) -> None:
    assignments = options.all("set-env")
    assigned = {name.strip(): value for name, _, value in (text.partition("=") for text in assignments)}
    settings = options.environ | assigned
    if base := options.last("openai-api-base"):
        settings["OPENAI_API_BASE"] = base
    plan.route_all(settings)
    if url := providers.OPENAI.configured_url(settings):
        plan.routing.via(url, main=True)

    # aider lets its own files override the environment, and only its command line overrides those.
    in_files = options.dotenv | assigned
    plan.configured = network_settings(read_dotenv(plan.home / ".env") | assigned)
    overrides = {
        name: plan.variables[name] for name in _URL_VARIABLES & in_files.keys() & plan.variables.keys()
    }
    overrides |= plan.overriding(in_files)
    words = [f"--set-env={name}={value}" for name, value in sorted(overrides.items())]
    if words and not plan.command.has("--set-env"):
        # The option replaces the list in a file. A variable keeps its values off the command line.
        plan.variables |= {name: value for name, value in assigned.items() if name not in overrides}
    if base and "OPENAI_API_BASE" in plan.variables:
        words.append(f"--openai-api-base={plan.variables['OPENAI_API_BASE']}")
    if words and not plan.command.append(*words):
        plan.cannot_route("aider's own files set a base URL or a proxy, and a script starts it")
