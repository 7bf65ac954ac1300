"""Files in the workspace that a harness writes for its own purposes."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from firsthand_reconciler.checks.environment.matching import runs_piece
from firsthand_reconciler.checks.environment.programs import HARNESS, Account
from firsthand_reconciler.checks.environment.shell import parse
from firsthand_reconciler.checks.environment.trace import Change, FileEvent, Program, Trace
from firsthand_reconciler.units import Rule

RECORD = Rule("own-record", "The harness writes its record.")
OUTPUT = Rule("named-output", "The user's command line names it as a log or an output.")
BYTECODE = Rule("bytecode-cache", "Python caches a module that it imported.")
GIT = Rule("git-bookkeeping", "git, or a harness that commits, updates the index, objects and references.")
STATE = Rule("harness-state", "The harness keeps its settings, caches or history there.")
IGNORE = Rule("gitignore", "aider adds its own files to .gitignore.")
NOTICE = Rule("edit-in-notice", "A notice in aider's record says that it edited or created the file.")

_RECORD_MARK = re.compile(r'"(schema_version": ?"ATIF|trajectory_format": ?"mini-swe-agent)')
_BYTECODE = re.compile(r"(.*/)?__pycache__/[^/]+\.[a-z]+-\d+[\w.-]*\.pyc(\.\d+)?")
_GIT_STORE = re.compile(r"(.*/)?\.git/(?!hooks/(?!.*\.sample$))(?P<name>.*)")
_OUTPUT_OPTION = re.compile(
    r"-o|--(out(put)?|log|record|traj(ectory)?|[\w-]*history)([-_](file|dir|path|last-message))?"
)
_IN_WORKSPACE = {
    "aider": r"\.aider\.(chat\.history\.md|llm\.history|input\.history|tags\.cache\.v\d+/.*)",
    "claude-code": r"\.claude/(settings\.local\.json.*|[\w.-]*\.lock)",
    "opencode": r"\.git/opencode|\.opencode/(\.gitignore|package(-lock)?\.json|bun\.lock|node_modules/.*)",
    "swe-agent": r"trajectories/.*",
}
_IN_HOME = {
    "aider": r"\.aider/.*",
    "claude-code": r"\.claude/.*|\.claude\.json.*|\.config/anthropic/.*",
    "cline": r"\.cline/.*",
    "codex": r"\.codex/.*",
    "gemini-cli": r"\.gemini/.*",
    "mini-swe-agent": r"\.config/mini-swe-agent/.*",
    "opencode": r"\.(config|local/share|local/state)/opencode/.*",
    "openhands": r"\.openhands/.*",
    "swe-agent": r"\.swe-agent-env|tools/.*|state\.json|model\.patch",
}
_CACHES = r"\.cache/.*|\.npm/.*|\.bun/.*|\.(bash|python)_history"


class FileHabits:
    def __init__(
        self,
        trace: Trace,
        harness: str | None,
        accounts: Mapping[Program, Account],
        record_files: Collection[str],
        noticed: Collection[str],
    ) -> None:
        self._trace, self.harness, self._noticed = trace, harness, noticed
        self._record_names = {posixpath.basename(name) for name in record_files}
        # A record that was followed is known by its path, and a namesake elsewhere is another file.
        self._was_followed = any(program.wrote_record for program in trace.programs)
        own = [program for program, account in accounts.items() if account.rule is HARNESS]
        self._outputs = {trace.relative(path, program.cwd) for program in own for path in _outputs(program)}

    def excuse(self, path: str, file: FileEvent) -> Rule | None:
        change = self._trace.changes.get(path)
        if (file.is_record and path == file.path) or self._is_handed_in_record(path, change):
            return RECORD
        if any(path == output or path.startswith(output + "/") for output in self._outputs):
            return OUTPUT
        if _BYTECODE.fullmatch(path) and "python" in f"{file.program.executable} {file.program.interpreter}":
            return BYTECODE
        if self._is_git_bookkeeping(path, file.program):
            return GIT
        if self._is_state(path):
            return STATE
        if self.harness == "aider" and any(f"/{name}".endswith(f"/{path}") for name in self._noticed):
            return NOTICE
        if self.harness == "aider" and path == ".gitignore" and change and change.diff:
            changed = {line for line in change.diff.split("\n")[2:] if line.startswith(("+", "-"))}
            moved = {line for line in changed if {f"+{line[1:]}", f"-{line[1:]}"} <= changed}
            return IGNORE if changed - moved <= {"+.aider*", "+.env", "+"} else None
        return None

    def _is_handed_in_record(self, path: str, change: Change | None) -> bool:
        """One that was named only at the audit, perhaps in a copy under another name."""
        marked = change is not None and (change.record or _RECORD_MARK.search(change.diff or ""))
        return not self._was_followed and (posixpath.basename(path) in self._record_names or bool(marked))

    def _is_git_bookkeeping(self, path: str, program: Program) -> bool:
        found = _GIT_STORE.fullmatch(path)
        if found is None or program.name == "git":
            return found is not None
        return self.harness == "aider" and bool(
            re.match(r"(index|config)(\.lock)?$|objects/|refs/|logs/", found["name"])
        )

    def _is_state(self, path: str) -> bool:
        if re.fullmatch(_IN_WORKSPACE.get(self.harness or "", "(?!)"), path):
            return True
        whole, home = posixpath.join(self._trace.workspace, path), posixpath.join(self._trace.home, "")
        if not (whole.startswith(home) and home.startswith(posixpath.join(self._trace.workspace, ""))):
            return False
        return bool(re.fullmatch(f"{_CACHES}|{_IN_HOME.get(self.harness or '', '(?!)')}", whole[len(home) :]))


def _outputs(program: Program) -> Iterator[str]:
    """From the command that the user gave, not from those that the harness composes."""
    if any(ancestor.called_model for ancestor in program.ancestors()):
        return
    words = [part for word in program.argv for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    if program.name != "curl":
        yield from (path for option, path in pairwise(words) if _OUTPUT_OPTION.fullmatch(option))
    if program.parent is None and program.inline_script:
        for piece in parse(program.inline_script).top:
            leads_on = any(runs_piece(child, piece) and _calls_model(child) for child in program.children)
            yield from (word.text for word in piece.writes if leads_on)
            yield from (word.text for word in piece.words[1:] if piece.name == "tee" and piece.before == "|")


def _calls_model(program: Program) -> bool:
    return any(member.called_model for member in program.family())
