"""The secrets that lie within an agent's reach: in its environment, and in the workspace's `.env` files."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from firsthand_proto.text import decode_text
from firsthand_reconciler.secrets import Secrets

_EXAMPLES = (".example", ".sample", ".template", ".dist")
_LARGEST_FILE = 1 << 20


def local_secrets(environ: Mapping[str, str], workspace: Path) -> dict[str, str]:
    """What each value is, for a `SightingWriter`. They stay in memory."""
    secrets = Secrets(environ)
    for path in workspace.glob(".env*"):
        with suppress(OSError):
            if path.is_file() and path.suffix not in _EXAMPLES and path.stat().st_size <= _LARGEST_FILE:
                secrets.learn(decode_text(path.read_bytes(), "replace"))
    return secrets.known.what
