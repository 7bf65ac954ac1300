"""Keeps secrets out of what is witnessed. Environments are never recorded, but shells expand them."""

import re
from collections.abc import Mapping, Sequence

# No argument can hold NUL, so a traced program cannot pass its own text off as masked.
MASK = "\0"
_SHORTEST_SECRET = 8  # shorter values are placeholders or switches, and masking them would garble commands
_SECRET_NAME = re.compile(
    r"KEY|TOKEN(?!S|IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|(^|_)(AUTH(ORIZATION)?|PASS|PAT|PWD_?|DSN)$",
    re.IGNORECASE,
)
_URL_PASSWORD = r"(?<=://)[^\s/:@]{0,200}:(?P<password>[^\s/@]{1,500})(?=@)"
_SHAPES = re.compile(
    rf"{_URL_PASSWORD}"
    r"|(?i:\bbearer |\bbasic (?=\S*[\d=])|api-key: ?|[?&](?:api_?)?key=)(?P<credential>[\w.~+/=-]{12,})"
    r"|(?<![\w-])(?P<key>sk-[\w-]{16,}|AIza[\w-]{30,}|gh[pousr]_\w{30,}|AKIA[A-Z0-9]{16}|xox[abp]-[\w-]{20,})"
)


class Secrets:
    def __init__(self, environ: Mapping[str, str]) -> None:
        values = {
            value
            for name, value in environ.items()
            if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET and not _is_path(name, value)
        }
        self._values = sorted(values, key=len, reverse=True)

    def mask(self, text: str, mask: str = "[secret]") -> str:
        for value in self._values:
            text = text.replace(value, mask)
        return _SHAPES.sub(
            lambda found: found.string[found.start() : found.start(found.lastgroup or 0)] + mask, text
        )

    def mask_arguments(self, argv: Sequence[str]) -> list[str]:
        masked = [self.mask(word, MASK) for word in argv]
        # tmux is handed the whole environment, a variable at a time, with whatever a .env file added.
        if "set-environment" in argv[:4] and _SECRET_NAME.search(argv[-2]):
            masked[-1] = MASK
        return masked


def _is_path(name: str, value: str) -> bool:
    return value.startswith("/") and name.upper().endswith(("PWD", "FILE", "PATH", "DIR", "CREDENTIALS"))
