"""The sandbox of one run, with its openings."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_data_path

from firsthand.home import Home
from firsthand.run.adjustments import adjusted, for_maven
from firsthand.run.launch.plan import Plan
from firsthand.run.marker import MarkerService
from firsthand.run.openings.channel import channel_folder
from firsthand.run.openings.gate import Gate
from firsthand.run.openings.ssh import Ssh
from firsthand.run.openings.wishes import Group
from firsthand.run.options import Options
from firsthand.run.sandbox import Sandbox
from firsthand_reconciler.openings import Way


class Enclosure(NamedTuple):
    """A sandbox, and the environment that a harness needs in it."""

    sandbox: Sandbox
    environ: dict[str, str]


def private_paths(home: Home, options: Options) -> list[Path]:
    """What the harness must not see, and no witness may copy."""
    mark_key = [options.marking.key_path] if options.marking else []
    # The usual home has keys and approvals too, also while FIRSTHAND_HOME names another.
    usual = user_data_path("firsthand").resolve()
    return [*home.private_paths(), usual, channel_folder(home).resolve(), *mark_key]


def closed_sandbox(plan: Plan, private: Sequence[Path]) -> Sandbox:
    """With no way out."""
    # A project's own files can say where a harness writes, and that must not open up a hidden folder.
    named = (*plan.state, *plan.declared_state, *([plan.record.root] if plan.record else []))
    asked = [Path(os.path.realpath(path)) for path in named]
    allowed = [path for path in asked if not any(map(path.is_relative_to, private))]
    return Sandbox(plan.cwd, hidden=private, writable=[plan.scratch, *allowed], nests=plan.has_own_sandbox)


def with_marker(sandbox: Sandbox, marker: MarkerService) -> Sandbox:
    """The same, from which the watermark's service can be reached."""
    return replace(
        sandbox, writable=[*sandbox.writable, marker.folder], sockets=[*sandbox.sockets, marker.socket_path]
    )


@contextmanager
def opened_up(
    closed: Enclosure, options: Options, gate: Gate, home: Home, tell: Callable[[str], None]
) -> Iterator[Enclosure]:
    """Adds what the user has opened. Afterwards it keeps the first key of each opened ssh host."""
    opened, environ = options.opened, closed.environ
    if any(each.group == Group.PACKAGES for each in opened.openings) and shutil.which("mvn"):
        gate.note(maven := for_maven(gate.proxy_port))
        environ = adjusted(environ, [maven])
    with tempfile.TemporaryDirectory(dir=home.folder("copies")) as copies:
        expected = opened.remotes.uses_ssh or any(each.port == 22 for each in gate.endpoints)
        ssh = Ssh(Path(copies), gate.proxy_port, expected=expected)
        sockets = [*closed.sandbox.sockets, *map(Path, opened.targets(Way.SOCKET))]
        sandbox = replace(closed.sandbox, sockets=sockets, guarded=options.guarded, replaced=ssh.replaced)
        yield Enclosure(sandbox, environ | ssh.variables(opened.remotes))
        with suppress(OSError):
            for name in ssh.keep_first_keys(gate.endpoints):
                tell(f"added the key of {name} to your known_hosts, as ssh was given it in this run")
