"""Reads archives: JSON Lines files, OpenEvolve checkpoints, and folders of either."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text, parse_time
from firsthand_reconciler.origin.history import Name, Ref, Version

MAX_FILE_BYTES = 1 << 30
MAX_CODE_CHARACTERS = 1 << 21
MAX_NAME_CHARACTERS = 256

_CHECKPOINT = re.compile(r"checkpoint_\d+|checkpoints|openevolve_output")
_SPACE = re.compile(r"[\s\ufeff]*")
_NO_PARENT = (None, "", -1)


def read_archives(arguments: Iterable[str]) -> list[Version]:
    """Each argument is a path, or AGENT=PATH to name the agent of an OpenEvolve folder."""
    versions: dict[Ref, Version] = {}
    namesakes = _Namesakes()
    for argument in arguments:
        agent, path = locate(argument)
        found = list(_read(path, agent, namesakes))
        if not found:
            raise FormatError(f"{argument} holds no versions: no archive line and no OpenEvolve checkpoint.")
        for where, version in found:
            known = versions.setdefault(version.ref, version)
            if (known.code, known.created) != (version.code, version.created):
                raise FormatError(f"{where}: {version.ref} appears again, with other code or another date.")
    namesakes.refuse()
    return _resolve_parents(versions)


def locate(argument: str) -> tuple[str | None, Path]:
    """The agent that an archive's argument names, if any, and its path."""
    agent, _, rest = argument.partition("=")
    if rest and not os.path.exists(argument):
        return agent, Path(rest).expanduser()
    return None, Path(argument)


def name(value: object, key: str) -> Name:
    """An agent's or a version's name, as JSON may hold it."""
    if isinstance(value, float) and value == value and abs(value) < 1e15:
        return int(value) if value.is_integer() else str(value)
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise FormatError(f'"{key}" must be text or a number, not {json.dumps(value, default=repr)[:40]}')
    if len(str(value)) > MAX_NAME_CHARACTERS:
        raise FormatError(f'"{key}" is longer than {MAX_NAME_CHARACTERS} characters')
    return value.strip() if isinstance(value, str) else value


def reference(value: object, key: str) -> Ref:
    if not isinstance(value, dict):
        raise FormatError(f'"{key}" must be an object with "agent" and "version"')
    return Ref.of(name(value.get("agent"), "agent"), name(value.get("version"), "version"))


def seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise FormatError(f'"created" must be epoch seconds or ISO 8601, not {json.dumps(value)[:40]}')
    return parse_time(value).timestamp()


def program(value: object) -> str:
    if not isinstance(value, str):
        raise FormatError('"code" must be the text of a program')
    if len(value) > MAX_CODE_CHARACTERS:
        raise FormatError(f'"code" is longer than {MAX_CODE_CHARACTERS} characters')
    return value


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        too_big = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
        data = b"" if too_big else file.read(MAX_FILE_BYTES + 1)
    try:
        if too_big or len(data) > MAX_FILE_BYTES:
            raise FormatError(f"larger than {MAX_FILE_BYTES >> 20} MiB; split it, and pass each part")
        return decode_text(data)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


class _Namesakes:
    """OpenEvolve folders that give their agents one name. Unrelated ones would pass for a single agent."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[Path, set[Ref]]] = {}

    def add(self, folder: Path, versions: Iterable[Version]) -> None:
        known = self._folders.setdefault(folder.name, {}).setdefault(folder, set())
        known.update(ref for version in versions for ref in (version.ref, version.parent) if ref)

    def refuse(self) -> None:
        for agent, folders in self._folders.items():
            for folder, own in folders.items():
                others = [other for other in folders if other != folder]
                if others and all(own.isdisjoint(folders[other]) for other in others):
                    raise FormatError(
                        f"{folder} and {others[0]} share no program, but both would be the agent {agent}. "
                        "Name each with AGENT=FOLDER."
                    )


def _read(path: Path, agent: str | None, namesakes: _Namesakes) -> Iterator[tuple[str, Version]]:
    if not path.is_dir():
        yield from _read_lines(path)
        return
    for here, names in _folders(path):
        saved = [here / file for file in names if file.endswith(".json")]
        if saved and "programs" in (here.name, here.resolve().name):
            home = _home_of(here)
            programs = [_read_program(file, agent or home.name or "agent") for file in saved]
            if not agent:
                namesakes.add(home, (version for _, version in programs))
            yield from programs
        for file in names:
            if file.lower().endswith((".jsonl", ".ndjson")) and not _is_trace(here / file):
                yield from _read_lines(here / file)


def _folders(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files, but for hidden ones. To pass over any other would withhold an archive."""

    def fail(error: OSError) -> None:
        raise error

    visited: set[Path] = set()
    tops = [top]
    # Links come last, so that a folder is read under its own name, and not as `latest`.
    for start in tops:
        for folder, children, files in os.walk(start, onerror=fail):
            here = Path(folder)
            if here.resolve() in visited:
                children.clear()
                continue
            visited.add(here.resolve())
            children[:] = sorted(child for child in children if not child.startswith("."))
            tops += [here / child for child in children if (here / child).is_symlink()]
            yield here, sorted(file for file in files if not file.startswith("."))


def _is_trace(file: Path) -> bool:
    """OpenEvolve's own trace lies beside its checkpoints, under any name, and its lines name no agent."""
    if not file.with_name("checkpoints").is_dir():
        return False
    return '"agent"' not in read_text(file)


def _home_of(programs: Path) -> Path:
    """The nearest folder whose name OpenEvolve did not choose."""
    parents = Path(os.path.abspath(programs)).parents
    return next(folder for folder in parents if not _CHECKPOINT.fullmatch(folder.name))


def _read_program(path: Path, agent: str) -> tuple[str, Version]:
    text = read_text(path)
    try:
        saved = json.loads(text)
        fields = {"version": saved["id"], "created": saved["timestamp"], "code": saved["code"]}
        fields["generation"] = saved.get("generation")
        return str(path), _version({**fields, "agent": agent, "parent": saved.get("parent_id")})
    except FormatError as error:
        raise FormatError(f"{path}: {error}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise FormatError(f"{path} is not an OpenEvolve program, with id, timestamp and code.") from None


def _read_lines(path: Path) -> Iterator[tuple[str, Version]]:
    """Also takes objects that span lines, and one array of them."""
    text, decoder = read_text(path), json.JSONDecoder(strict=False)
    position, start, line = 0, 0, 1
    while space := _SPACE.match(text, position):
        line += text.count("\n", start, space.end())
        start, where = space.end(), f"{path}, line {line}"
        if start == len(text):
            return
        try:
            value, position = decoder.raw_decode(text, start)
            yield from ((where, _version(item)) for item in (value if isinstance(value, list) else [value]))
        except FormatError as error:
            raise FormatError(f"{where}: {error}.") from None
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply or too long")
            raise FormatError(f"{where} is not JSON ({cause}). Repair or remove that line.") from None


def _version(line: Any) -> Version:
    keys = ("agent", "version", "created", "code")
    absent = [key for key in keys if not isinstance(line, dict) or key not in line]
    if absent:
        raise FormatError(f"lacks {', '.join(absent)}; a line is an object with {', '.join(keys)}")
    ref, stated = reference(line, "line"), line.get("parent")
    if isinstance(stated, dict):
        parent: Ref | None = reference({"agent": line["agent"], **stated}, "parent")
    else:
        parent = None if stated in _NO_PARENT else Ref.of(ref.spelling[0], name(stated, "parent"))
    parent = None if parent == ref else parent
    version = Version(ref, seconds(line["created"]), program(line["code"]), parent, "parent" in line)
    return replace(version, generation=line["generation"]) if type(line.get("generation")) is int else version


def _resolve_parents(versions: dict[Ref, Version]) -> list[Version]:
    """A parent that the agent itself does not have may be written AGENT:VERSION."""
    labels = {str(ref): ref for ref in versions}
    return [
        replace(version, parent=labels.get(version.parent.version, version.parent))
        if version.parent and version.parent not in versions
        else version
        for version in versions.values()
    ]
