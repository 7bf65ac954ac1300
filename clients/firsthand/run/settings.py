"""Reads a harness's own configuration files. A missing one is empty; a broken one is an error, because
guessing its base URL would send the user's key to the wrong host."""

import io
import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text

_MAX_BYTES = 32 * 2**20

Settings = dict[str, Any]


def read_json(path: Path) -> Settings:
    return _read(path, parse_json)


def read_toml(path: Path) -> Settings:
    return _read(path, tomllib.loads)


def read_yaml(path: Path) -> Settings:
    return _read(path, _parse_yaml)


def read_dotenv(path: Path) -> dict[str, str]:
    return _read(path, _parse_dotenv)


def parse_json(text: str) -> Any:
    """With the comments and trailing commas that these programs allow."""
    try:
        return json.loads(text.strip() or "{}")
    except ValueError:
        import json5  # far slower, and some of these files are megabytes

        return json5.loads(text)


def section(settings: Any, *keys: str) -> Settings:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}


def text_at(settings: Any, *keys: str) -> str | None:
    value = section(settings, *keys[:-1]).get(keys[-1])
    return value if isinstance(value, str) and value.strip() else None


def merged(*layers: Settings) -> Settings:
    """Later layers win, key by key at every depth."""
    result: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = merged(section(result, key), value) if isinstance(value, dict) else value
    return result


def _read(path: Path, parse: Callable[[str], Any]) -> Settings:
    try:
        if not path.is_file():
            return {}
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is larger than {_MAX_BYTES // 2**20} MiB")
        settings = parse(decode_text(path.read_bytes(), "replace"))
        if not isinstance(settings, dict | None):
            raise ValueError("it holds no named settings")
    except OSError:
        return {}  # nor can the harness read it
    except (ValueError, RecursionError) as error:
        raise FormatError(f"cannot read the harness's settings in {path}: {error}") from error
    return settings or {}


def _parse_yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"line {mark.line + 1} is not YAML" if mark else "it is not YAML") from None


def _parse_dotenv(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    return {
        name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None
    }
