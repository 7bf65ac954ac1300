"""The running harness's settings for this workspace, and the commands that they tell it to run.

They are read before the harness starts, so it cannot add to them. A record need not mention them.
"""

import contextlib
import glob
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

from firsthand.run.settings import parse_json, read_dotenv, read_json, read_toml, read_yaml
from firsthand.run.witness.environment.variables import STEERING
from firsthand_proto.errors import FirsthandError
from firsthand_proto.text import decode_text
from firsthand_reconciler.description.environment import Settings
from firsthand_reconciler.description.launching import expand

OptionValues = Callable[[str], Sequence[str]]  # the values that the harness was given for an option

_READERS = {".toml": read_toml, ".yml": read_yaml, ".yaml": read_yaml, ".env": read_dotenv}
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---", re.DOTALL)
_SERVER_KEY = re.compile(r"mcp|lsp", re.IGNORECASE)
_LARGEST_PAGE = 1 << 20


@dataclass(frozen=True, order=True)
class Configured:
    """A command in the user's settings."""

    text: str
    is_server: bool


class UserSettings:
    """Finds and reads what a harness's description calls its settings."""

    def __init__(
        self,
        described: Settings,
        option_values: OptionValues,
        environ: Mapping[str, str],
        folders: Sequence[str],
    ) -> None:
        """`folders` are the workspace, and those above it in its repository."""
        self._described, self._environ, self._folders = described, environ, folders
        self._option_values = option_values

    def files(self) -> list[str]:
        """The real paths of its settings files, also of those that are not there yet."""
        paths = (path for pattern in self._described.files for path in self._places(pattern))
        return list(dict.fromkeys(map(os.path.realpath, paths)))

    def read(self, path: str) -> object:
        """The parts of a settings file that are about this workspace. Raises if it cannot be read."""
        whole = _read(Path(path))
        parts = [
            part for part in self._described.part if path in map(os.path.realpath, self._places(part.file))
        ]
        if not parts:
            return whole
        wanted = {
            tuple(key.replace("${PROJECT}", folder) for key in part.keys)
            for part in parts
            for folder in self._folders
        }
        return {".".join(keys): reduce(_under, keys, whole) for keys in sorted(wanted)}

    def commands(self) -> list[Configured]:
        """Every hook, server, test and linter."""
        found: set[Configured] = set()
        for name, document in self._documents:
            found.update(self._commands(document, bool(_SERVER_KEY.search(name))))
        if pattern := self._described.prompt_command:
            prompts = (path for each in self._described.prompts for path in self._places(each))
            matches = (match for path in prompts for match in pattern.finditer(_page(Path(path))))
            found.update(Configured(match[match.lastindex or 0], is_server=False) for match in matches)
        return sorted(found)

    def variables(self) -> list[str]:
        """The keys in the settings that are named like a variable that changes what runs."""
        keys = {
            str(key) for _, document in self._documents for _, table in _tables(document) for key in table
        }
        return sorted(filter(STEERING.fullmatch, keys))

    @cached_property
    def _documents(self) -> list[tuple[str, object]]:
        return list(self._read_documents())

    def _read_documents(self) -> Iterator[tuple[str, object]]:
        for path in (*self.files(), *self._plugin_files()):
            yield os.path.basename(path), self._read_or_nothing(path)
        given = [(name, value) for name in self._described.options for value in self._option_values(name)]
        given += [(name, self._environ[name]) for name in self._described.variables if name in self._environ]
        for name, value in given:
            is_command = self._described.command_keys.fullmatch(name)
            yield name, {name: value} if is_command else self._given(value)

    def _given(self, value: str) -> object:
        path = os.path.join(self._folders[0], value)
        if os.path.isfile(path):
            return self._read_or_nothing(path)
        with contextlib.suppress(ValueError, RecursionError):
            return parse_json(value) if value.lstrip().startswith("{") else tomllib.loads(value)
        key, _, bare = value.partition("=")
        tables, _, last = key.rpartition(".")
        return {tables: {last: bare}}

    def _read_or_nothing(self, path: str) -> object:
        # A file that cannot be read configures nothing; its harness will say what is wrong with it.
        with contextlib.suppress(FirsthandError):
            return self.read(path)
        return None

    def _places(self, pattern: str) -> Iterator[str]:
        path = expand(pattern, self._environ)
        if path.startswith("~"):
            path = self._environ.get("HOME", "/") + path[1:]
        for whole in dict.fromkeys(os.path.join(folder, path) for folder in self._folders):
            yield from (
                glob.glob(glob.escape(whole).replace("[*]", "*"), recursive=True)
                if "*" in pattern
                else [whole]
            )

    def _plugin_files(self) -> Iterator[str]:
        plugins = self._described.plugins
        folders = [path for pattern in plugins.folders for path in self._places(pattern)]
        folders += [folder for option in plugins.options for folder in self._option_values(option)]
        for index in (path for pattern in plugins.indexes for path in self._places(pattern)):
            folders += self._indexed_folders(self._read_or_nothing(index))
        for folder in folders:
            for pattern in plugins.files:
                yield from glob.glob(
                    os.path.join(glob.escape(os.path.join(self._folders[0], folder)), pattern)
                )

    def _indexed_folders(self, index: object) -> Iterator[str]:
        plugins = self._described.plugins
        for _, entry in _tables(index):
            folder = entry.get(plugins.folder_key)
            if isinstance(folder, str) and entry.get(plugins.project_key) in (None, *self._folders):
                yield folder

    def _commands(self, document: object, are_servers: bool) -> Iterator[Configured]:
        for keys, table in _tables(document):
            is_server = are_servers or bool(_SERVER_KEY.search(keys))
            for key, value in table.items():
                if self._described.command_keys.fullmatch(str(key)):
                    yield from (Configured(text, is_server) for text in _spelled(value, table.get("args")))


def _spelled(command: object, arguments: object) -> Iterator[str]:
    if isinstance(command, str):
        yield shlex.join([command, *map(str, arguments)]) if isinstance(arguments, list) else command
    elif isinstance(command, list) and all(isinstance(word, str) for word in command):
        yield shlex.join(command)
        # A list may also hold several commands, but a program's name has no space in it.
        yield from command if command and " " in command[0] else ()


def _tables(value: object) -> Iterator[tuple[str, dict[object, object]]]:
    """Every table inside a value, with the keys that lead to it."""
    pending, seen = [("", value)], set()
    while pending:
        keys, value = pending.pop()
        if id(value) in seen:  # YAML can refer to itself
            continue
        seen.add(id(value))
        if isinstance(value, dict):
            yield keys, value
            pending += [(f"{keys}.{key}", item) for key, item in value.items()]
        elif isinstance(value, list):
            pending += [(keys, item) for item in value]


def _under(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else None


def _read(path: Path) -> object:
    if path.suffix.lower() == ".md":
        return _front_matter(path)
    return _READERS.get(path.suffix.lower() or path.name, read_json)(path)


def _front_matter(path: Path) -> object:
    import yaml  # slow to import, and seldom needed

    found = _FRONT_MATTER.match(_page(path))
    with contextlib.suppress(yaml.YAMLError, RecursionError):
        return yaml.safe_load(found[1]) if found else None
    return None


def _page(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size < _LARGEST_PAGE:
            return decode_text(path.read_bytes(), "replace").replace("\r\n", "\n")
    return ""
