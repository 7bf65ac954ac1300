"""The tokens by which a line of a file leads to the runs that may have written it."""

from collections.abc import Iterator

from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.index.tokens import token


def line_token(line: str) -> int:
    """White space around a line does not count."""
    return token("line", line.strip())


def line_tokens(trace: Trace) -> Iterator[int]:
    """One for each line that the run added to a file, unless it is blank."""
    diffs = [version.of.diff for versions in trace.versions.values() for version in versions]
    diffs += [change.of.diff for change in trace.changes.values()]
    for diff in filter(None, diffs):
        added = (line[1:] for line in diff.split("\n")[2:] if line.startswith("+"))
        yield from (line_token(line) for line in added if line.strip())
