"""The tokens by which the runs that may have written a file's lines are found.

Each is mixed with a scope, so that the runs of other repositories are not found: a repository's oldest commit,
or the folder in which the run worked. Pairs of lines find a file that has been renamed since.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product

from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.index.tokens import token
from firsthand_reconciler.lines.diffs import hunks
from firsthand_reconciler.lines.fitting import Text
from firsthand_reconciler.lines.spans import Span, spans_of
from firsthand_reconciler.lines.words import is_telling

ANY_REPOSITORY = "any"  # for a shallow clone to ask with, since it lacks its oldest commit
UNKNOWN_REPOSITORY = "unknown"  # of a run in such a clone

_PAIRS_OF_A_FILE = 8
_MOST_ASKED = 80_000


def line_tokens(trace: Trace) -> Iterator[int]:
    """For the index."""
    scopes = _repository_scopes(trace)
    for path, spans in spans_of(trace).items():
        yield token("written", path)
        # A folder in the workspace may be a worktree, so any ending of the path may be the file's name.
        parts = path.split("/")
        yield from _scoped(scopes, ("/".join(parts[start:]) for start in range(1, len(parts))))
        contents = [span.after for span in spans if span.after]
        yield from _scoped([*scopes, trace.workspace], [*contents, *_some_pairs(spans)])


def name_tokens(paths: Iterable[str], names: Iterable[str], scopes: Sequence[str]) -> list[int]:
    """To ask for files by their absolute `paths`, and by their `names` in a repository."""
    return [*(token("written", path) for path in paths), *_scoped(scopes, names)]


def text_tokens(text: Text, scopes: Sequence[str]) -> list[int]:
    """To ask for a file by its content."""
    pairs = list(dict.fromkeys(_pairs(text.lines)))[: _MOST_ASKED // len(scopes)]
    return list(_scoped(scopes, [*text.digests, *pairs]))


def _repository_scopes(trace: Trace) -> list[str]:
    repository = trace.start.repository
    if repository is None or not repository.commits:
        return []
    knows_its_root = len(repository.commits) > 1 and not repository.is_shallow
    return [ANY_REPOSITORY, repository.commits[-1] if knows_its_root else UNKNOWN_REPOSITORY]


def _scoped(scopes: Iterable[str], texts: Iterable[str]) -> Iterator[int]:
    return (token("written", f"{scope}\n{text}") for scope, text in product(scopes, texts))


def _some_pairs(spans: Sequence[Span]) -> list[str]:
    pairs = [pair for span in spans for hunk in hunks(span.diff or "") for pair in _pairs(hunk.side("+"))]
    return pairs[:: max(1, len(pairs) // _PAIRS_OF_A_FILE)]


def _pairs(lines: Iterable[str]) -> Iterator[str]:
    return map("\n".join, pairwise(line.strip() for line in lines if is_telling(line)))
