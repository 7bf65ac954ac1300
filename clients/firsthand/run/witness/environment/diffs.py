"""The diff of a file, unless its content must not be kept."""

import difflib
import re
from collections.abc import Callable

from firsthand_proto.errors import FormatError
from firsthand_reconciler.secrets import Redactor

_DIFF_BYTES = 16 << 20
_LONGEST_DIFFED_LINES = 10_000
_HOLDS_SECRETS = re.compile(
    r"(^|/)(\.env(\..*)?|.*\.(env|pem|key)|\.netrc|\.npmrc|id_\w+|auth\.json|\.?credentials.*)$"
)
# An agent's own log, and what Firsthand printed of a run, repeat a conversation that may have been erased since.
_LOG = re.compile(r"\.log(\.[\d_-]+|\.old)?$|(^|/)nohup\.out$")
_REPORT = re.compile(
    rb"""Firsthand\ audit</title> | "run":\ "[0-9a-f]{64}" | ^[A-Z]+\ \ run\ .*[0-9a-f]{12}
    | ^\d\d:\d\d:\d\d\ \ \S+\ \#\d | ^time\twriter\tseq\t | "standing":\ "\w+",\ "seq":\ \d""",
    re.VERBOSE | re.MULTILINE,
)
_REPORT_HEAD_BYTES = 1024
_MAY_BE_RECORD = re.compile(rb"\W*?(\{|\[|# \w+ chat|TO LLM)")


class Differ:
    """Keeps to one budget for the whole run."""

    def __init__(self, redactor: Redactor, holds_conversation: Callable[[str], bool]) -> None:
        """An erased run must not come back, so no file that may hold a conversation is diffed."""
        self._redactor, self._holds_conversation = redactor, holds_conversation
        self._budget = _DIFF_BYTES

    def withholds(self, path: str) -> bool:
        """Whether nothing of the file's content may be kept."""
        return bool(_HOLDS_SECRETS.search(path)) or self._holds_conversation(path)

    def diff(self, path: str, old: bytes, new: bytes) -> str | None:
        """In the unified format, with secrets masked."""
        if self.withholds(path) or b"\0" in old + new or self._budget <= 0:
            return None
        if may_repeat_a_run(path, old) or may_repeat_a_run(path, new):
            return None
        sides = [re.findall(r"[^\n]*\n|[^\n]+", data.decode(errors="replace")) for data in (old, new)]
        if max(map(len, sides)) > _LONGEST_DIFFED_LINES:
            return None
        lines = difflib.unified_diff(sides[0], sides[1], f"a/{path}", f"b/{path}")
        diff = "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
        )
        self._budget -= len(diff)
        return self._redactor.text(diff) or None


def may_repeat_a_run(path: str, data: bytes) -> bool:
    """Whether a file is a log, or a report that Firsthand wrote."""
    return bool(_LOG.search(path) or _REPORT.search(data, 0, _REPORT_HEAD_BYTES))


def is_record(data: bytes | None) -> bool:
    """Whether a file's content is some harness's record."""
    if not data or not _MAY_BE_RECORD.match(data):
        return False
    from firsthand_reconciler.harnesses.reading import read_files  # few runs need the readers

    try:
        return bool(read_files({"record": data}).units)
    except FormatError:
        return False
