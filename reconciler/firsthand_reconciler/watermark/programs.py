"""What one program, with its arguments, does: the table behind `commands`."""

import re
from collections.abc import Callable

from firsthand_reconciler.watermark.profile import Canonical, Kind, Site, acting, basename, reading

OTHER = Canonical(Kind.OTHER)

_PATCHED = re.compile(r"^(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ )([^\t\r\n]+)", re.MULTILINE)
_IMPORT = re.compile(r"\^?(?:import|from|#include|require|use)\b")
_SYMBOL = re.compile(r"\^?(?:def|class|function|func|fn|struct|interface|type)\b")
_INTERPRETER = re.compile(
    r"(?:python|pypy)[\d.]*|node|deno|bun|tsx|ts-node|ruby|perl|php|java|(?:ba|z|da)?sh"
)
_TEST_RUNNER = re.compile(
    r"py\.?test|unittest|tox|nox|nosetests|jest|vitest|mocha|rspec|phpunit|ctest|test|run_?tests(?:\.\w+)?"
)
_TEST_SCRIPT = re.compile(r"tests?[_.].*|.*[_.](?:tests?|spec)\.\w+")
_BUILD_TOOLS = {"npm", "yarn", "pnpm", "go", "cargo", "make", "mvn", "mvnw", "gradle", "gradlew", "dotnet"}
_GREP_VALUES = "-A -B -C -m -e -f -g --regexp --glob --type --include --exclude --exclude-dir --context"
_VIEWERS = {"cat": "whole", "nl": "whole", "bat": "whole", "less": "whole", "more": "whole", "tac": "whole"}
_VIEWERS |= {"head": "head", "tail": "tail", "stat": "meta", "wc": "meta", "file": "meta"}
_VIEWER_VALUES = {"head": "-n -c", "tail": "-n -c", "stat": "-c -f", "nl": "-b -v -w -s -n"}
_GIT_CHANGES = {"checkout", "restore", "reset", "revert", "stash", "clean", "mv", "rm"}


def search_subtype(pattern: str) -> str:
    return "import" if _IMPORT.match(pattern) else "symbol" if _SYMBOL.match(pattern) else "content"


def patched_files(patch: str) -> list[str]:
    return _PATCHED.findall(patch)


def looks_like_file(path: str) -> bool:
    return "." in basename(path)[1:]


def classify_program(words: list[str], offset: int) -> Canonical:
    """`offset` is where a carrier would go if this turns out to read one named file."""
    program, arguments = basename(words[0]), words[1:]
    if rule := _RULES.get(program):
        return rule(arguments, offset)
    if program in _VIEWERS:
        return _read(_VIEWERS[program], _operands(arguments, _VIEWER_VALUES.get(program, "")), offset)
    if program in _BUILD_TOOLS:
        return _build_tool(_operands(arguments))
    if _INTERPRETER.fullmatch(program):
        return _interpreter(program, arguments)
    if _TEST_RUNNER.fullmatch(program) or words[0].startswith("./") or program.endswith((".py", ".sh")):
        return _script(words[0], arguments)
    return OTHER


def _operands(arguments: list[str], valued: str = "") -> list[str]:
    """The arguments that are neither options nor the values of the options in `valued`."""
    found: list[str] = []
    rest, takes_value = iter(arguments), valued.split()
    for argument in rest:
        if argument == "--":
            found.extend(rest)
        elif argument in takes_value or (
            re.fullmatch(r"-\w+", argument) and f"-{argument[-1]}" in takes_value
        ):
            next(rest, None)
        elif not argument.startswith("-"):
            found.append(argument)
    return found


def _has_flag(arguments: list[str], letters: str, long: str) -> bool:
    return any(re.match(f"-[a-zA-Z]*[{letters}]|{long}", argument) for argument in arguments)


def _read(subtype: str, paths: list[str], offset: int, *, may_be_folder: bool = False) -> Canonical:
    is_file = bool(paths) and (not may_be_folder or looks_like_file(paths[0]))
    return reading(subtype, paths, Site(offset, paths[0]) if is_file else None)


def _grep(arguments: list[str], offset: int) -> Canonical:
    paths = _operands(arguments, _GREP_VALUES)
    if "-e" in arguments[:-1]:
        paths.insert(0, arguments[arguments.index("-e") + 1])
    pattern = paths.pop(0) if paths else ""
    return _read(search_subtype(pattern), paths, offset, may_be_folder=True)


def _sed(arguments: list[str], offset: int) -> Canonical:
    operands = [operand for operand in _operands(arguments, "-e -f") if operand]
    paths = operands if _has_flag(arguments, "ef", "--expression") else operands[1:]
    if _has_flag(arguments, "i", "--in-place"):
        return acting(Kind.GENERATE_FIX, paths)
    return _read("range", paths, offset)


def _awk(arguments: list[str], offset: int) -> Canonical:
    return _read("range", _operands(arguments, "-F -v")[1:], offset)


def _ls(arguments: list[str], offset: int) -> Canonical:
    subtype = "tree" if _has_flag(arguments, "R", "--recursive") else "dir"
    return _read(subtype, _operands(arguments), offset, may_be_folder=True)


def _find(arguments: list[str], offset: int) -> Canonical:
    roots = arguments[:1] if arguments and not arguments[0].startswith("-") else []
    if "-delete" in arguments:
        return acting(Kind.REFACTOR, roots)
    if {"-name", "-iname", "-path", "-regex"}.intersection(arguments):
        return reading("name", roots)
    return reading("files" if "f" in arguments else "tree", roots)


def _git(arguments: list[str], offset: int) -> Canonical:
    action, *paths = _operands(arguments, "-C -c") or [""]
    if action == "grep":
        return _grep(arguments[arguments.index("grep") + 1 :], offset)
    if action == "ls-files":
        return reading("files", paths)
    if action in ("apply", "am"):
        return acting(Kind.GENERATE_FIX, paths)
    return acting(Kind.REFACTOR, paths) if action in _GIT_CHANGES else OTHER


def _editor(arguments: list[str], offset: int) -> Canonical:
    """SWE-agent's `str_replace_editor COMMAND PATH ...`."""
    if arguments[:1] != ["view"]:
        return acting(Kind.GENERATE_FIX, arguments[1:2])
    return view(arguments[1:2], offset, ranged="--view_range" in arguments)


def view(paths: list[str], offset: int, *, ranged: bool) -> Canonical:
    """An editor's view, which lists a folder and shows a file."""
    if not ranged and paths and not looks_like_file(paths[0]):
        return reading("dir", paths)
    return _read("range" if ranged else "whole", paths, offset)


def _build_tool(operands: list[str]) -> Canonical:
    if any(re.match(r"(?:test|check|verify)\b", operand) for operand in operands):
        return acting(Kind.RUN_TESTS, operands)
    return acting(Kind.REPRODUCE, operands) if operands[:1] == ["run"] else OTHER


def _interpreter(program: str, arguments: list[str]) -> Canonical:
    if program == "perl" and _has_flag(arguments[:2], "i", "--in-place"):
        return acting(Kind.GENERATE_FIX, _operands(arguments, "-e"))
    if arguments[:1] in (["--version"], ["-V"]) or arguments[:2] == ["-m", "pip"]:
        return OTHER
    if arguments[:1] in (["-c"], ["-e"]):
        return Canonical(Kind.REPRODUCE)
    script, *rest = _operands(arguments, "-W -X -k") or [""]
    return _script(script, rest)


def _script(script: str, arguments: list[str]) -> Canonical:
    name, operands = basename(script), _operands(arguments, "-k -m -n -p")
    tests = _TEST_RUNNER.fullmatch(name) or _TEST_SCRIPT.fullmatch(name) or operands[:1] == ["test"]
    return acting(Kind.RUN_TESTS if tests else Kind.REPRODUCE, [script, *operands])


def _does(kind: Kind, most: int | None = None) -> Callable[[list[str], int], Canonical]:
    return lambda arguments, _: acting(kind, _operands(arguments)[:most])


_RULES: dict[str, Callable[[list[str], int], Canonical]] = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "rg", "ag", "ack"), _grep),
    **dict.fromkeys(("mv", "cp", "rm", "rmdir"), _does(Kind.REFACTOR)),
    **dict.fromkeys(("patch", "tee", "touch"), _does(Kind.GENERATE_FIX)),
    **dict.fromkeys(("str_replace_editor", "file_editor"), _editor),
    "sed": _sed,
    "awk": _awk,
    "ls": _ls,
    "find": _find,
    "git": _git,
    "tree": lambda arguments, _: reading("tree", _operands(arguments, "-L -I")),
    "fd": lambda arguments, _: reading("name", _operands(arguments)[1:]),
    # SWE-agent's own commands. Its editing ones act on whichever file is open.
    **dict.fromkeys(("edit", "insert", "append", "apply_patch"), _does(Kind.GENERATE_FIX, 0)),
    **dict.fromkeys(("goto", "scroll_up", "scroll_down"), lambda _, __: reading("range", [])),
    "create": _does(Kind.GENERATE_FIX, 1),
    "open": lambda arguments, offset: _read("range" if arguments[1:] else "whole", arguments[:1], offset),
    "search_file": _grep,
    "search_dir": _grep,
    "find_file": lambda arguments, _: reading("name", arguments[1:]),
    **dict.fromkeys(("submit", "exit"), _does(Kind.TERMINAL, 0)),
}
