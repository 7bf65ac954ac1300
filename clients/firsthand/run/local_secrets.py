"""The secrets within an agent's reach: in its environment, its command line and the workspace's `.env` files."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from firsthand.run.launch.plan import Plan
from firsthand_proto.text import decode_text
from firsthand_reconciler.secrets import Secrets

_EXAMPLES = (".example", ".sample", ".template", ".dist")
_LARGEST_FILE = 1 << 20
_MOST_FOLDERS = 100  # the harness waits for this search
_OF_DEPENDENCIES = ("node_modules", "site-packages", "vendor", "venv")


def local_secrets(plan: Plan) -> dict[str, str]:
    """What each value is, for a `SightingWriter`. They stay in memory."""
    secrets = Secrets(plan.environ)
    secrets.learn(plan.typed)
    for path in _env_files(plan.cwd):
        with suppress(OSError):
            if path.is_file() and path.suffix not in _EXAMPLES and path.stat().st_size <= _LARGEST_FILE:
                secrets.learn(decode_text(path.read_bytes(), "replace"))
    return secrets.known.what


def _env_files(workspace: Path) -> Iterator[Path]:
    """Those nearest the top first."""
    folders = deque([str(workspace)])
    for _ in range(_MOST_FOLDERS):
        if not folders:
            return
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if not entry.name.startswith(".") and entry.name not in _OF_DEPENDENCIES:
                        folders.append(entry.path)
                elif entry.name.startswith(".env") or entry.name.endswith(".env"):
                    yield Path(entry.path)
