"""A harness's command line, perhaps behind a launcher such as `python -m`, `npx` or `env`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence

_LAUNCHERS = re.compile(
    r"python[\d.]*|node|bun|bunx|npx|npm|pnpm|pnpx|yarn|uv|uvx|pipx|poetry|pixi|conda|mamba|micromamba"
    r"|env|nice|nohup|time|timeout|stdbuf|caffeinate"
)
_LAUNCHERS_OWN_WORDS = re.compile(r"run|exec|dlx|tool|x|-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_LAUNCHERS_VALUE_OPTIONS = frozenset(
    [
        "--from",
        "--with",
        "--spec",
        "--package",
        "--python",
        "--prefix",
        "--name",
        "--project",
        "--directory",
        "--env-file",
        "--require",
        "--import",
        "--signal",
        "-C",
        "-W",
        "-X",
        "-c",
        "-n",
        "-p",
        "-r",
        "-s",
        "-u",
    ]
)
_PYTHON_SWITCHES = frozenset({"-u", "-s"})  # these take a value after other launchers


class Command:
    """`argv[start:]` are the harness's own arguments. `start` is None if the harness could not be seen."""

    def __init__(self, argv: Sequence[str], start: int | None) -> None:
        self.argv, self.start = list(argv), start

    def has(self, *names: str) -> bool:
        return any(self.argv[index].partition("=")[0] in names for index in self._options())

    def values(self, *names: str) -> list[str]:
        return [self.argv[index][len(prefix) :] for index, prefix in self._value_places(names)]

    def value(self, *names: str) -> str | None:
        return next(reversed(self.values(*names)), None)

    def change(self, names: Sequence[str], changed: Callable[[str], str]) -> None:
        for index, prefix in self._value_places(names):
            self.argv[index] = prefix + changed(self.argv[index][len(prefix) :])

    def remove(self, *names: str) -> None:
        for index, prefix in reversed(self._value_places(names)):
            del self.argv[index if prefix else index - 1 : index + 1]

    def add(self, *words: str, after: Sequence[str] = ()) -> bool:
        """Puts words first, or right after the last of the options `after`. False if there is no such place."""
        if self.start is None:
            return False
        place = max((index + 1 for index, _ in self._value_places(after)), default=self.start)
        self.argv[place:place] = words
        return True

    def append(self, *words: str) -> bool:
        """Puts words after all other options, where they win."""
        if self.start is None:
            return False
        place = self._options().stop
        self.argv[place:place] = words
        return True

    def _options(self) -> range:
        start = self.start or 1
        return range(start, self.argv.index("--", start) if "--" in self.argv[start:] else len(self.argv))

    def _value_places(self, names: Sequence[str]) -> list[tuple[int, str]]:
        """Where each value of the options stands, and what comes before it in the same word."""
        places = []
        for index in self._options():
            word = self.argv[index]
            if word in names and index + 1 < len(self.argv):
                places.append((index + 1, ""))
            elif word not in names:
                prefixes = [f"{name}=" for name in names] + [name for name in names if len(name) == 2]
                places += [(index, prefix) for prefix in prefixes if word.startswith(prefix)][:1]
        return places


def program_position(argv: Sequence[str]) -> int | None:
    """Where the program, script, module or package stands that the launchers in front of it start."""
    launcher, index = None, 0
    while index < len(argv):
        word = argv[index]
        if _LAUNCHERS.fullmatch(os.path.basename(word)):
            launcher = os.path.basename(word)
        elif launcher is None or not _LAUNCHERS_OWN_WORDS.fullmatch(word):
            return index
        elif word in _LAUNCHERS_VALUE_OPTIONS and not (
            launcher.startswith("python") and word in _PYTHON_SWITCHES
        ):
            index += 1
        index += 1
    return None


def without_env(argv: Sequence[str], environ: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Does what a leading `env` would do, which would otherwise undo the variables that point at the proxy."""
    words, changed = list(argv[1:]), dict(environ)
    if os.path.basename(argv[0]) != "env":
        return list(argv), changed
    while words and (words[0].startswith("-") or "=" in words[0]):
        word = words.pop(0)
        if word in ("-", "-i", "--ignore-environment"):
            changed.clear()
        elif word in ("-u", "--unset") and words:
            changed.pop(words.pop(0), None)
        elif word.startswith(("--unset=", "-u")):
            changed.pop(word.removeprefix("--unset=").removeprefix("-u"), None)
        elif not word.startswith("-"):
            name, _, changed[name] = word.partition("=")
        elif word != "--":
            return list(argv), dict(environ)
    return without_env(words, changed) if words else (list(argv), dict(environ))
