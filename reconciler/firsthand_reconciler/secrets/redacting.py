"""Keeps secrets out of what a witness stores of commands, settings and files. Shells expand variables."""

import re
from collections.abc import Iterable, Mapping, Sequence

from firsthand_reconciler.secrets.found import Found, merged
from firsthand_reconciler.secrets.masking import Secrets
from firsthand_reconciler.secrets.named import find_named
from firsthand_reconciler.secrets.names import is_secret_name
from firsthand_reconciler.secrets.shapes import find_shaped

# Spaces and a shell's operators stay, so that a mask can never stand for a further command.
_PIECE = re.compile(r"[^\s;|&`]+")
_OPTION = re.compile(r"--?[\w.-]+")


class Redactor:
    """Puts `mask` in the place of secrets, for good. It learns nothing from a traced program's text."""

    def __init__(self, environ: Mapping[str, str], mask: str = "[secret]") -> None:
        self._known = Secrets(environ).known
        self._mask = mask

    def remember(self, setting: str) -> None:
        """Masks the secrets of one of the user's own settings in all later texts too."""
        for start, end, what in find_named(setting, any_option=True):
            self._known.add(setting[start:end], what)

    def command(self, text: str) -> str:
        """Masks only what is certain, since a check cannot compare what is masked."""
        return self._without(text, ())

    def text(self, text: str) -> str:
        """For a setting, a file or a diff. Also masks `NAME=VALUE`, `name: value` and `--password VALUE`."""
        return self._without(text, find_named(text, any_option=True))

    def arguments(self, argv: Sequence[str]) -> list[str]:
        """Each word as `command` has it, and the value of each option or variable that is named like a secret."""
        words = [self._argument(before, word) for before, word in zip(["", *argv], argv, strict=False)]
        # tmux is handed the whole environment, a variable at a time, with whatever a .env file added.
        if "set-environment" in argv[:4] and is_secret_name(argv[-2]):
            words[-1] = self._mask
        return words

    def _argument(self, before: str, word: str) -> str:
        if _OPTION.fullmatch(before) and is_secret_name(before) and not word.startswith("-"):
            return self._without(word, [Found(0, len(word), before)])
        name, _, value = word.partition("=")
        is_named = _OPTION.fullmatch(name) or name.isidentifier()
        if is_named and is_secret_name(name) and _PIECE.fullmatch(value):
            return f"{name}={self._mask}"
        return self.command(word)

    def _without(self, text: str, named: Iterable[Found]) -> str:
        pieces, at = [], 0
        for start, end, _ in merged([*named, *find_shaped(text), *self._known.find(text, parts=False)]):
            pieces += [text[at:start], _PIECE.sub(lambda _: self._mask, text[start:end])]
            at = end
        return "".join([*pieces, text[at:]])
