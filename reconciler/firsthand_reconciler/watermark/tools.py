"""Tool calls as visible actions. A shell tool's action is its command; any other is `NAME {ARGUMENTS}`."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from firsthand_reconciler.watermark.profile import Canonical, Kind, Site, acting, reading
from firsthand_reconciler.watermark.programs import (
    OTHER,
    looks_like_file,
    patched_files,
    search_subtype,
    view,
)

# An editor tool has no command line to put a carrier in, so it is filed as this further argument.
CARRIER_ARGUMENT = "preceded_by"

_CALL = re.compile(r"([\w.:/-]+) (\{.*\})\s*", re.DOTALL)
_SCRIPTED_COMMAND = re.compile(r'\bcmd"?\s*:\s*("(?:[^"\\\n]|\\.)*+")')
_COMMAND_KEYS = ("command", "cmd", "commands", "script", "keystrokes")
_PATH_KEYS = ("path", "file_path", "filePath", "absolute_path", "filename", "file", "notebook_path")
_PATH_KEYS_OF_MANY = ("dir_path", "dir", "directory", "paths", "file_paths", "files")
_RANGE_KEYS = ("view_range", "offset", "limit", "start_line", "end_line", "line_number", "max_lines")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHELLS = re.compile(
    r"bash|shell|terminal|console|command|cmd|(?:^|[_.-])(?:z?sh|run)$|^exec$", re.IGNORECASE
)
_EDITORS = _names("str_replace_editor str_replace_based_edit_tool file_editor")
_READERS = _names("read read_file read_files read_many_files open view goto scroll_up scroll_down")
_WRITERS = _names(
    "write write_file write_to_file create edit edit_file editor multiedit multi_edit replace replace_in_file"
    " str_replace insert patch apply_patch notebookedit notebook_edit insert_before_symbol"
    " insert_after_symbol replace_symbol_body"
)
_SEARCHES = _names(
    "grep grep_search search search_file search_dir search_files search_file_content search_codebase"
)
_LOOKUPS = {
    **dict.fromkeys(("glob", "find_file"), "name"),
    **dict.fromkeys(("ls", "list", "list_dir", "list_directory", "list_files"), "dir"),
    **dict.fromkeys(("find_symbol", "find_referencing_symbols", "list_code_definition_names"), "symbol"),
}
_KINDS = {
    **dict.fromkeys(("finish", "submit", "submit_and_exit", "attempt_completion"), Kind.TERMINAL),
    **dict.fromkeys(("task_complete", "mark_task_complete"), Kind.TERMINAL),
    **dict.fromkeys(("execute_ipython_cell", "run_ipython"), Kind.REPRODUCE),
    **dict.fromkeys(("rename_symbol", "delete_file", "move_file"), Kind.REFACTOR),
    "run_tests": Kind.RUN_TESTS,
}


def parse_arguments(text: str) -> dict[str, object] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def action_text(tool: str, arguments: str | Mapping[str, object]) -> str:
    """The visible action of a call whose arguments are a mapping, a JSON object's text or free text."""
    if isinstance(arguments, str):
        parsed = parse_arguments(arguments)
        if parsed is None:
            return _free_text_action(tool, arguments)
        arguments = parsed
    if _SHELLS.search(tool) and (command := _command(arguments)) is not None:
        return command
    plain = {name: value for name, value in arguments.items() if name != CARRIER_ARGUMENT}
    name = re.sub(r"[^\w.:/-]", "_", tool) or "tool"
    carrier = f"{arguments[CARRIER_ARGUMENT]} && " if CARRIER_ARGUMENT in arguments else ""
    return f"{carrier}{name} {json.dumps(plain, ensure_ascii=False, sort_keys=True)}"


def _free_text_action(tool: str, text: str) -> str:
    if not tool or (_SHELLS.search(tool) and tool != "exec"):
        return text
    return action_text(tool, {"input": text})


def _command(arguments: Mapping[str, object]) -> str | None:
    if str(arguments.get("is_input")).lower() == "true":
        return None  # Keys typed into a program that is already running.
    key = next((key for key in _COMMAND_KEYS if key in arguments), "")
    value = arguments.get(key)
    if not isinstance(value, list):
        return value if isinstance(value, str) else None
    words = [str(item) for item in value]
    if key == "commands":
        return "\n".join(words)
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)


def parse_call(text: str) -> tuple[str, dict[str, object]] | None:
    """The tool and arguments of `NAME {ARGUMENTS}`."""
    match = _CALL.fullmatch(text)
    if match and (arguments := parse_arguments(match[2])) is not None:
        return match[1].lower(), arguments
    return None


def scripted_commands(tool: str, arguments: Mapping[str, object]) -> str:
    """The commands inside the JavaScript that Codex passes to its `exec` tool."""
    literals = _SCRIPTED_COMMAND.findall(str(arguments.get("input", ""))) if tool == "exec" else []
    return "\n".join(str((parse_arguments(f'{{"c": {item}}}') or {}).get("c", "")) for item in literals)


def classify_call(tool: str, arguments: Mapping[str, object]) -> Canonical:
    paths = _paths(arguments)
    ranged = any(arguments.get(key) is not None for key in _RANGE_KEYS)
    if tool in _EDITORS and arguments.get("command") == "view":
        return view(paths, 0, ranged=ranged)
    if tool in _READERS:
        return view(paths, 0, ranged=ranged or not paths)
    if tool in _EDITORS or tool in _WRITERS:
        return acting(Kind.GENERATE_FIX, paths or patched_files("\n".join(map(str, arguments.values()))))
    if tool in _SEARCHES:
        pattern = next(
            (arguments[key] for key in ("pattern", "query", "search_term") if key in arguments), ""
        )
        read = reading(search_subtype(str(pattern)), paths, Site(0, paths[0]) if paths else None)
        return read if paths and looks_like_file(paths[0]) else replace(read, site=None)
    if tool in _LOOKUPS:
        return reading(_LOOKUPS[tool], paths)
    return acting(_KINDS[tool], paths) if tool in _KINDS else OTHER


def _paths(arguments: Mapping[str, object]) -> list[str]:
    value = next((arguments[key] for key in _PATH_KEYS + _PATH_KEYS_OF_MANY if arguments.get(key)), None)
    items = value if isinstance(value, list) else [value]
    paths = (item.get("path") if isinstance(item, dict) else item for item in items)
    return [path for path in paths if isinstance(path, str)]
