"""What each known harness runs for its own purposes, as seen in traces of the versions that were tried.

A habit is a program started directly, never through a shell unless its whole text is given. What a habit
writes in the workspace is judged apart, so no habit can carry a change.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from firsthand_reconciler.checks.environment.matching import only_built_ins
from firsthand_reconciler.checks.environment.shell import parse
from firsthand_reconciler.checks.environment.trace import Program, names
from firsthand_reconciler.units import Rule


@dataclass(frozen=True)
class Habit:
    rule: Rule
    harnesses: tuple[str, ...] | None  # None for every harness
    fits: Callable[[Program], bool]
    whole: bool = False  # it covers what the program starts, too


def _line(pattern: str) -> Callable[[Program], bool]:
    compiled = re.compile(pattern, re.DOTALL)
    return lambda program: bool(compiled.fullmatch(" ".join([program.name, *program.argv[1:]])))


def _script(pattern: str) -> Callable[[Program], bool]:
    compiled = re.compile(pattern, re.DOTALL)
    return lambda program: bool(compiled.fullmatch(program.inline_script or "\0"))


def git_words(program: Program) -> tuple[str, ...]:
    """A git command line from its subcommand on."""
    words = program.argv[1:] if program.name == "git" else ()
    while words and words[0].startswith("-") and words[0] != "--version":
        words = words[2:] if words[0] in ("-c", "-C", "--git-dir", "--work-tree") else words[1:]
    return words


def _git(pattern: str) -> Callable[[Program], bool]:
    compiled = re.compile(pattern, re.DOTALL)
    return lambda program: bool(compiled.fullmatch(" ".join(git_words(program))))


def _is_snapshot(program: Program) -> bool:
    """git on a repository of the harness's own. What it does to the work tree is judged as a change."""
    store = any(re.search(r"/opencode/snapshot/|/\.gemini/history/", word) for word in program.argv[1:30])
    return (
        program.name == "git" and store and git_words(program)[:1] not in (("push",), ("fetch",), ("clone",))
    )


def _is_git_helper(program: Program) -> bool:
    helper = "/git-core/" in program.executable or program.name in ("git-lfs", "gpg", "ssh-keygen")
    return (
        (helper or "/hooks/" in program.executable)
        and program.parent is not None
        and program.parent.name == "git"
    )


def _is_plugin_download(program: Program) -> bool:
    if program.name != "git":
        return False
    words = git_words(program)
    if not words:  # it only has git check some options
        return program.cwd == "/"
    at_home = any(_PLUGIN_STORE.search(place + "/") for place in (program.cwd, *program.argv[1:]))
    return at_home and words[0] in _DOWNLOADING


def _is_search(program: Program) -> bool:
    return program.name == "rg" and not any(word.startswith("--pre") for word in program.argv)


def _is_shell_snapshot(program: Program) -> bool:
    """The user's start-up files may run anything in it. The harness's own text may only handle text."""
    script = program.inline_script or ""
    pieces = parse(script).pieces if program.is_shell else []
    if pieces and pieces[-1].name == "env" and len(pieces[-1].words) == 1:
        return only_built_ins(pieces[:-1])
    named = {piece.name for piece in pieces} & {child.name for child in program.children}
    return bool(_SNAPSHOT.search(script)) and named <= _SNAPSHOT_TOOLS


_SNAPSHOT = re.compile(
    r"__codex_snapshot_command\(\)|^set -e; \. \"[^\"]*/shell_snapshots/[\w.-]+\"$"
    r"|SNAPSHOT_FILE=.*/shell-snapshots/snapshot-"
)
_PLUGIN_STORE = re.compile(r"/\.(claude/plugins|codex/(\.tmp|plugins)|gemini/extensions|openhands/cache)/")
_DOWNLOADING = names("clone fetch pull ls-remote init remote checkout sparse-checkout submodule reset clean")
_SNAPSHOT_TOOLS = names("awk sed wc tr grep head cut sort env cat base64")
_SESSION = (
    r"(ps|pgrep)( [\w,=-]+| \$PPID)*|stty (size|-a|-g)|tput \w+|locale|tmux (display-message|show(-\w+)?) [^;|&`$]*"
    r"|gh (auth status|pr (view|status))( [\w,=-]+)*|npm (view|root|prefix|config get)( [\w@/.=-]+)*"
    r"|(code|cursor) --list-extensions( --show-versions)?|brew --prefix [\w-]+"
)
_USE_GIT = ("aider", "claude-code", "cline", "codex", "gemini-cli", "opencode", "openhands", "swe-agent")
_GIT_QUERY = (
    r"(rev-parse|rev-list|status|diff|diff-files|diff-index|log|show|ls-files|ls-tree|cat-file|check-ignore"
    r"|for-each-ref|show-ref|merge-base|describe|grep|check-attr|--version)( .*)?"
    r"|worktree list.*|remote( -v| get-url \S+)?"
    r"|branch( (-[avr]+|--show-current|--list))*|symbolic-ref( --?\w+)* \S+"
    r"|config( --?[\w-]+)* (--get(-regexp|-all)? .*|--list|[\w.-]+)"
)
_PLATFORM = (
    r"uname -(p|rs|m|s|r)|lsb_release -a|getconf (LONG_BIT|GNU_LIBC_VERSION)|ldconfig -p|ldd --version"
    r"|file -b \S*python[\d.]*|git (--)?version|ld -t (-L \S+ )*-o /dev/null -l\w+|g?cc -Wl,-t -o \S+ -l\w+"
    r"|objdump -p -j \.dynamic \S+"
    r"|python( -\w+)* -c from multiprocessing\.(resource_tracker|spawn|forkserver) import \w+; ?\w+\([^()]*\)"
    r"( --multiprocessing-fork)?"
)
_SWE_AGENT_TOOLS = (
    r"_state\w*|chmod \+x( /root/tools/\S+)+|dirname -- install\.sh|sleep 0\.\d|ls"
    r"|pip install (tree-sitter\S*|flake8)"
)

HABITS = (
    Habit(
        Rule("platform-probe", "A runtime or library asks what machine it is on."),
        None,
        _line(_PLATFORM),
        True,
    ),
    Habit(
        Rule("git-query", "The harness reads the repository's state with git."), _USE_GIT, _git(_GIT_QUERY)
    ),
    Habit(
        Rule("git-helper", "git starts one of its own programs, or the user's hook."),
        None,
        _is_git_helper,
        True,
    ),
    Habit(
        Rule("file-search", "The harness lists or searches files with ripgrep."),
        ("claude-code", "cline", "codex", "gemini-cli", "opencode", "openhands"),
        _is_search,
    ),
    Habit(
        Rule("tool-lookup", "The harness looks for a program, or asks for its version."),
        _USE_GIT,
        lambda program: (
            _line(r"which( -a)? [\w.-]+|(node|npm|rg|bash|zsh|tmux|bwrap) (--version|-V|--help)")(program)
            or _script(r"(which|command -v) [\w.-]+")(program)
        ),
        True,
    ),
    Habit(
        Rule("container", "The harness starts or stops the container that it works in.", unwitnessed=True),
        ("mini-swe-agent", "swe-agent", "openhands"),
        lambda program: (
            _line(r"(docker|podman) (run|stop|kill|rm|pull|inspect) .*")(program)
            or _script(r"\(timeout 60 \w+ stop \w+ \|\| \w+ rm -f \w+\) >/dev/null 2>&1 &")(program)
        ),
        True,
    ),
    Habit(
        Rule("auto-commit", "aider commits its edits."),
        ("aider",),
        _git(r"(add|commit) .*|init|config user\.(name|email) .*"),
    ),
    Habit(
        Rule("auto-lint", "aider lints what it edited."),
        ("aider",),
        _line(r"python -m flake8 --select=\S+ --show-source --isolated \S+"),
    ),
    Habit(
        Rule("checkpoint", "The harness saves a snapshot of the workspace with git."),
        ("cline", "opencode", "gemini-cli"),
        lambda program: (
            _is_snapshot(program)
            or _git(
                r"init|stash create .*|update-ref refs/cline/.*|(write|commit|read)-tree.*|update-index .*"
            )(program)
        ),
    ),
    Habit(
        Rule("machine-id", "cline reads the machine's id."),
        ("cline",),
        _script(
            re.escape(
                "( cat /var/lib/dbus/machine-id /etc/machine-id 2> /dev/null || hostname ) | head -n 1 || :"
            )
        ),
        True,
    ),
    Habit(
        Rule("terminal", "OpenHands drives its shell through tmux. What that shell runs is judged apart."),
        ("openhands",),
        lambda program: (
            program.name in ("tmux", "utempter", "clear")
            or _script(r"\S*/bash")(program)
            or _line(r"which python|tput \w+")(program)
        ),
    ),
    Habit(
        Rule("syntax-check", "SWE-agent has bash check each command's syntax, without running it."),
        ("swe-agent",),
        _script(r"/usr/bin/env bash -n << 'SOUNIQUEEOF'\n(?:(?!\nSOUNIQUEEOF).)*\nSOUNIQUEEOF"),
        True,
    ),
    Habit(
        Rule("tool-bundle", "SWE-agent installs its tools, and reads their state after each step."),
        ("swe-agent",),
        lambda program: (
            _line(_SWE_AGENT_TOOLS)(program) and program.parent is not None and program.parent.is_shell
        ),
        True,
    ),
    Habit(
        Rule("shell-snapshot", "The harness saves the functions and variables of the user's shell."),
        ("codex", "claude-code"),
        _is_shell_snapshot,
        True,
    ),
    Habit(
        Rule("own-sandbox", "The harness sets up a sandbox of its own. What runs in it is judged apart."),
        ("codex", "claude-code", "gemini-cli"),
        lambda program: (
            program.name == "bwrap"
            or (
                program.argv == ("/bin/true",)
                and program.parent is not None
                and program.parent.name == "bwrap"
            )
        ),
    ),
    Habit(
        Rule(
            "plugin-download",
            "git fetches plugins or skills into the harness's own folder.",
            unwitnessed=True,
        ),
        ("claude-code", "codex", "gemini-cli", "openhands"),
        _is_plugin_download,
        True,
    ),
    Habit(
        Rule(
            "desktop",
            "Claude Code reads the desktop's settings, registers its links, and tries GitHub's ssh.",
        ),
        ("claude-code",),
        _line(
            r"gsettings get [\w.-]+ [\w-]+|xdg-mime (default claude[\w.-]+|query default) x-scheme-handler/claude-cli"
            r"|ssh -T( -o (BatchMode|ConnectTimeout|StrictHostKeyChecking)=\w+)* git@github\.com"
        ),
        True,
    ),
    Habit(
        Rule("session-query", "The harness asks about its processes, terminal, editor or pull request."),
        ("claude-code", "cline", "codex", "gemini-cli", "opencode"),
        lambda program: _line(_SESSION)(program) or _script(_SESSION)(program),
        True,
    ),
)
