"""Which of the lines that a change added were written by the run, and in which step.

If only the run's programs wrote the file, all were. If git, a move or a person had a hand in the same change, or
that cannot be ruled out, only those that a step spells out, and that it is not merely repeating.
"""

from collections.abc import Iterator, Mapping, Sequence

from firsthand_reconciler.lines.changes import FileChange, Maker, Step
from firsthand_reconciler.lines.sliding import Hole
from firsthand_reconciler.lines.words import Spelling, is_telling

_Speller = tuple[Step | None, Spelling]


def written(
    change: FileChange, holes: Sequence[Hole], old: Mapping[int, str], new: Mapping[int, str]
) -> Iterator[tuple[int, Step | None]]:
    """The indices of the run's lines among `new`. The step is None if there is none, or it is not known which."""
    is_certain = change.is_the_runs and change.is_watched
    is_one_hand = len(change.steps) <= 1 and len(change.makers) == 1
    if is_certain and is_one_hand:
        step = next(iter(change.steps), None)
        yield from ((at, step) for _, came in holes for at in came)
        return
    spellers = _spellers(change)
    if Maker.PERSON in change.makers:
        spellers = [each for each in spellers if not _restates_the_file(each[1], holes, new)]
    for went, came in holes:
        replaced = {at: [old[i] for i in _counterparts(at, went, came) if i in old] for at in came}
        spelled = _spelled(came, new, replaced, spellers, is_certain)
        yield from ((at, spelled.get(at)) for at in came if is_certain or at in spelled)


def _restates_the_file(spelling: Spelling, holes: Sequence[Hole], new: Mapping[int, str]) -> bool:
    """A call that gives the whole text also holds what somebody else had just put there."""
    added = {at for _, came in holes for at in came}
    unchanged = [line for at, line in new.items() if at not in added and is_telling(line)]
    return bool(unchanged) and all(spelling.gives(line, ()) for line in unchanged)


def _counterparts(at: int, went: range, came: range) -> set[int]:
    """The lines that stood as far from the top of the hole, or from its bottom."""
    return {index for index in (went.start + at - came.start, went.stop + at - came.stop) if index in went}


def _spellers(change: FileChange) -> list[_Speller]:
    """The earliest first, since a later step may only quote a line."""
    own = change.steps if Maker.STEP in change.makers else ()
    applying = change.steps[-1] if change.steps and Maker.GIT in change.makers else None
    return [*((step, Spelling(step.text)) for step in own), (applying, Spelling(change.spelled))]


def _spelled(
    block: range,
    new: Mapping[int, str],
    replaced: Mapping[int, list[str]],
    spellers: Sequence[_Speller],
    is_certain: bool,
) -> dict[int, Step | None]:
    """A common line is in any call, so it goes with the telling lines around it."""
    telling = [at for at in block if is_telling(new.get(at, ""))]
    spelled: dict[int, Step | None] = {}
    for at in telling:
        givers = [step for step, spelling in spellers if spelling.gives(new[at], replaced[at])]
        if givers and (is_certain or not (givers[0] and givers[0].had_seen(new[at].strip()))):
            spelled[at] = givers[0]
    for above, below in zip([None, *telling], [*telling, None], strict=True):
        around = [at for at in (above, below) if at is not None]
        if around and all(at in spelled for at in around):
            between = range(
                block.start if above is None else above + 1, block.stop if below is None else below
            )
            spelled |= dict.fromkeys(between, spelled[around[0]])
    return spelled
