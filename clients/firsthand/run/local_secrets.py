"""The secrets within an agent's reach: in its environment, its command line and the workspace's `.env` files."""

from contextlib import suppress

from firsthand.run.launch.plan import Plan
from firsthand_proto.text import decode_text
from firsthand_reconciler.secrets import Secrets

_EXAMPLES = (".example", ".sample", ".template", ".dist")
_LARGEST_FILE = 1 << 20


def local_secrets(plan: Plan) -> dict[str, str]:
    """What each value is, for a `SightingWriter`. They stay in memory."""
    secrets = Secrets(plan.environ)
    secrets.learn(plan.typed)
    for path in plan.cwd.glob(".env*"):
        with suppress(OSError):
            if path.is_file() and path.suffix not in _EXAMPLES and path.stat().st_size <= _LARGEST_FILE:
                secrets.learn(decode_text(path.read_bytes(), "replace"))
    return secrets.known.what
