"""A throw-away sandbox, for commands that nobody here wrote."""

import os


def confined(argv, folder):
    """Wraps a command so that it has only loopback, and can change nothing but `folder` and the ledger."""
    scratch = ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]
    writable = [word for path in (folder, os.environ["FIRSTHAND_HOME"]) for word in ("--bind", path, path)]
    privileges = ["--cap-add", "ALL"] if os.geteuid() == 0 else []  # which `firsthand run` takes away again
    return ["bwrap", "--unshare-net", "--ro-bind", "/", "/", *scratch, *writable, *privileges, *argv]
