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
_FOLDER_DEPTH = 6
_SPACE = re.compile(r"[\s\ufeff]*")
_NO_PARENT = (None, "", -1)


def read_archives(arguments: Iterable[str]) -> list[Version]:
    """Each argument is a path, or AGENT=PATH to name the agent of an OpenEvolve folder."""
    versions: dict[Ref, Version] = {}
    for argument in arguments:
        agent, _, rest = argument.partition("=")
        named = rest and not os.path.exists(argument)
        found = list(_read(Path(rest).expanduser(), agent) if named else _read(Path(argument), None))
        if not found:
            raise FormatError(f"{argument} holds no versions: no archive line and no OpenEvolve checkpoint.")
        for where, version in found:
            known = versions.setdefault(version.ref, version)
            if (known.code, known.created) != (version.code, version.created):
                raise FormatError(f"{where}: {version.ref} appears again, with other code or another date.")
    return _resolve_parents(versions)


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


def _read(path: Path, agent: str | None) -> Iterator[tuple[str, Version]]:
    if not path.is_dir():
        yield from _read_lines(path)
        return
    for folder, children, files in os.walk(path):
        here = Path(folder)
        deep = len(here.relative_to(path).parts) >= _FOLDER_DEPTH
        children[:] = [] if deep else sorted(child for child in children if not child.startswith("."))
        names = sorted(file for file in files if not file.startswith("."))
        if here.resolve().name == "programs":
            owner = agent or _agent_of(here)
            yield from (_read_program(here / file, owner) for file in names if file.endswith(".json"))
        elif "checkpoints" not in children:  # OpenEvolve's own trace lies beside its checkpoints.
            for file in names:
                if file.lower().endswith((".jsonl", ".ndjson")):
                    yield from _read_lines(here / file)


def _agent_of(programs: Path) -> str:
    """The nearest folder whose name OpenEvolve did not choose."""
    parents = Path(os.path.abspath(programs)).parents
    return next(folder.name for folder in parents if not _CHECKPOINT.fullmatch(folder.name)) or "agent"


def _read_program(path: Path, agent: str) -> tuple[str, Version]:
    text = read_text(path)
    try:
        saved = json.loads(text)
        fields = {"version": saved["id"], "created": saved["timestamp"], "code": saved["code"]}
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
    return Version(ref, seconds(line["created"]), program(line["code"]), parent, "parent" in line)


def _resolve_parents(versions: dict[Ref, Version]) -> list[Version]:
    """A parent that the agent itself does not have may be written AGENT:VERSION."""
    labels = {str(ref): ref for ref in versions}
    return [
        replace(version, parent=labels.get(version.parent.version, version.parent))
        if version.parent and version.parent not in versions
        else version
        for version in versions.values()
    ]
