"""Reads the trajectories that `firsthand mark` is given, and writes the ones that it makes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.text import decode_text
from firsthand_reconciler.harnesses.reading import read_path
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.watermark.actions import Action, from_lines, looks_like_lines, sessions
from firsthand_reconciler.watermark.key import MarkKey, Settings
from firsthand_reconciler.watermark.simulate import simulate

LARGEST_LIST = 256 << 20
_ONE_RUN_EACH = (".traj.json", ".traj")


@dataclass(frozen=True)
class Trajectory:
    """`damage` is what could not be read of it."""

    sessions: tuple[Sequence[Action], ...]
    damage: tuple[str, ...] = ()

    @property
    def actions(self) -> list[Action]:
        return [action for session in self.sessions for action in session]


def of_record(record: Record) -> Trajectory:
    damage = tuple(f"{part.place}: {part.message}" for part in record.damage)
    return Trajectory(tuple(sessions(record.units).values()) or ([],), damage)


def read_trajectory(path: Path) -> Trajectory:
    if not _is_list(path):
        return of_record(read_path(path))
    if path.stat().st_size > LARGEST_LIST:
        raise FormatError(f"{path} is larger than {LARGEST_LIST >> 20} MiB, the limit for a list of actions")
    try:
        return Trajectory((from_lines(decode_text(path.read_bytes())),))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from error


def _is_list(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return looks_like_lines(decode_text(file.read(1 << 16), "replace"))


def expand(names: Iterable[str]) -> list[str]:
    """A folder of whole trajectories stands for each record in it. Any other folder is one record."""
    expanded: list[str] = []
    for name in names:
        inside = sorted(_files_under(name))
        lists = [path for path in inside if path.suffix == ".jsonl" and _is_list(path)]
        if lists or any(path.name.endswith(_ONE_RUN_EACH) for path in inside):
            expanded += [str(path) for path in inside if _is_trajectory(path, among_lists=bool(lists))]
        else:
            expanded.append(name)
    return expanded


def _files_under(folder: str) -> Iterator[Path]:
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
        else:
            visited.add(real)
            yield from (Path(parent, name) for name in names)


def _is_trajectory(path: Path, *, among_lists: bool) -> bool:
    """Beside lists of actions, any other JSON Lines file is a damaged one, and must not be passed over."""
    if path.name.endswith(_ONE_RUN_EACH) or (among_lists and path.suffix == ".jsonl"):
        return True
    with suppress(FormatError):
        return path.suffix in (".json", ".jsonl") and bool(read_path(path).units)
    return False


def simulated(key: MarkKey, settings: Settings, record: Path, *, with_secrets: bool) -> list[Action]:
    """Seals cover each action's exact text, so a record with a secret in an action is refused, not masked."""
    actions = _unmarked_actions(record)
    if not with_secrets:
        _refuse_secrets(record, actions)
    return simulate(key, settings, actions)


def _refuse_secrets(record: Path, actions: Sequence[Action]) -> None:
    secrets = Secrets(os.environ)
    secrets.learn(actions)
    for number, action in enumerate(actions, 1):
        if held := secrets.held_by(action.text):
            raise FirsthandError(
                f"nothing was written: action {number} of {record} holds a secret, {held[0]}. "
                "To write it as it is, add --with-secrets."
            )


def _unmarked_actions(record: Path) -> list[Action]:
    trajectory = read_trajectory(record)
    if trajectory.damage:
        raise FormatError(f"{record} is damaged, and its seals would hide that. {trajectory.damage[0]}")
    if any(action.seal or action.canonical.carried for action in trajectory.actions):
        raise FormatError(f"{record} is watermarked already")
    return trajectory.actions


def output_names(records: Sequence[Path]) -> list[str]:
    """A file name of its own for each record's list of actions."""
    names: dict[str, str] = {}
    for record in records:
        stem = Path(os.path.abspath(record)).stem.lstrip(".")
        name, copy = f"{stem}.jsonl", 1
        while name.casefold() in names:
            copy += 1
            name = f"{stem}-{copy}.jsonl"
        names[name.casefold()] = name
    return list(names.values())


def write_key(path: Path) -> MarkKey:
    key = MarkKey.generate()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(key.file_text())
            file.flush()
            os.fsync(file.fileno())
    except FileExistsError:
        raise FirsthandError(f"{path} exists, and a key is never overwritten. Choose another name.") from None
    return key
