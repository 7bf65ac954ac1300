"""From what the user typed to a plan."""

import fcntl
import glob
import importlib.util
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path

from firsthand.home import Home
from firsthand.run.launch import profiles
from firsthand.run.launch.command import Command, without_env
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.recognising import recognise
from firsthand.run.launch.routing import Routing
from firsthand.run.launch.telemetry import receive_telemetry
from firsthand.run.witness.follower import Earlier, RecordPlace
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.description.launching import expand
from firsthand_reconciler.harnesses.registry import harnesses


@contextmanager
def planned(
    argv: Sequence[str],
    environ: Mapping[str, str],
    cwd: Path,
    home: Home,
    *,
    harness: str | None = None,
    record: Path | None = None,
    upstream: str | None = None,
    state: Sequence[Path] = (),
) -> Iterator[Plan]:
    """The plan for a command. Its scratch folder and claims last as long as the context."""
    argv, environ = without_env(argv, environ)
    seen, start = recognise(argv, environ.get("PATH")) or (None, None)
    harness = harness or seen
    description = harnesses()[harness].description if harness else Description()
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="firsthand-run-"))
        plan = Plan(
            typed=tuple(argv),
            command=Command(argv, start if harness == seen else None),
            environ=environ,
            cwd=cwd,
            scratch=Path(scratch),
            routing=Routing(upstream, environ, follows_proxy=description.network.follows_proxy),
            claim=partial(_claim, home, cleanup),
            cleanup=cleanup,
            description=description,
            declared_state=[Path(os.path.realpath(cwd / path)) for path in state],
        )
        _follow_description(plan)
        _prepare(plan)
        if record is not None:
            plan.record = _chosen_record(plan.path(str(record)), plan.record, home)
        if description.program is None:
            receive_telemetry(plan)
        yield plan


def _follow_description(plan: Plan) -> None:
    program, record = plan.description.program, plan.description.record
    if program:
        plan.state += [plan.path(expand(folder, plan.environ)) for folder in program.folders]
        plan.has_own_sandbox = program.own_sandbox
    if record.folder:
        root = plan.path(expand(record.folder, plan.environ))
        plan.record = RecordPlace(
            root,
            record.files or ("**/*",),
            session_pattern=record.session,
            named_on_wire=record.named_on_wire,
        )


def _prepare(plan: Plan) -> None:
    name = plan.description.name.replace("-", "_")
    has_profile = name.isidentifier() and importlib.util.find_spec(f"{profiles.__name__}.{name}")
    importlib.import_module(f"{profiles.__name__}.{name if has_profile else 'unknown'}").prepare(plan)


def _claim(home: Home, cleanup: ExitStack, path: Path) -> bool:
    name = sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]
    lock = cleanup.enter_context((home.folder("claims") / name).open("ab"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _chosen_record(path: Path, usual: RecordPlace | None, home: Home) -> RecordPlace:
    path = Path(os.path.realpath(path))
    if any(path.is_relative_to(private) for private in home.private_paths()):
        raise FirsthandError(
            f"--record {path} is inside Firsthand's own folder, which a harness must not use"
        )
    if usual and _is_usual_place(path, usual):
        return usual
    earlier = usual.earlier if usual else Earlier.UNKNOWN
    if path.is_dir():
        return RecordPlace(path, ("**/*",), earlier)
    place = RecordPlace.of_file(path, earlier)
    if path.exists():
        return place
    return replace(
        place, patterns=(*place.patterns, f"{glob.escape(path.name)}/**/*")
    )  # file or folder to be


def _is_usual_place(path: Path, usual: RecordPlace) -> bool:
    """Naming the store that holds all of a user's sessions must not copy them all."""
    if usual.session_pattern is None and not usual.is_database:
        return False
    root = Path(os.path.realpath(usual.root))
    store = root / usual.patterns[0].partition("/")[0]
    return path in (root, store) or (path.is_relative_to(store) and path.is_dir())
