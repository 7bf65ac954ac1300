"""The answer as one self-contained page: the origin, the path from there to the target, and the lineage."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from firsthand_reconciler.origin.answer import Answer, Hop, Status
from firsthand_reconciler.origin.history import Ref

_MOST_LANES = 24
_MOST_DOTS = 240
_MOST_PATHS = 8
_LONGEST_LABEL = 40  # what fits on a phone
_LANE, _DOT_IN_LANE = 56, 38  # in pixels
_MARGIN = 4  # in percent of the width


@dataclass(frozen=True)
class Dot:
    """A version as it is drawn."""

    ref: Ref
    lane: str
    state: str  # flagged, safe, rejected, withheld or untested
    parent: Ref | None
    facts: Mapping[str, str]  # such as its generation and date


@dataclass(frozen=True)
class _Placed:
    dot: Dot
    x: str
    y: int


@dataclass(frozen=True)
class _Stop:
    """A version on the path, and the hops that lead to it from the stop before."""

    dot: Dot
    hops: Sequence[Hop]


def render(answer: Answer, function: str, dots: Sequence[Dot]) -> str:
    """`dots` are all the versions, oldest first."""
    by_ref = {dot.ref: dot for dot in dots}
    on_path = {
        answer.target,
        *answer.candidates,
        *(ref for h in answer.hops for ref in (h.version, h.source)),
    }
    drawn = _chosen(answer, dots, on_path)
    lanes = {lane: _LANE * index for index, lane in enumerate(dict.fromkeys(dot.lane for dot in drawn))}
    step = (100 - 2 * _MARGIN) / max(len(drawn) - 1, 1)
    placed = {
        dot.ref: _Placed(dot, f"{_MARGIN + step * index:.2f}%", lanes[dot.lane] + _DOT_IN_LANE)
        for index, dot in enumerate(drawn)
    }
    template = files(__package__).joinpath("picture.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(
        answer=answer,
        function=function,
        start=_start(answer),
        paths=[_path(answer, ref, by_ref) for ref in answer.candidates[:_MOST_PATHS] if ref in by_ref],
        lanes=[(lane, _label(lane, list(lanes)), top) for lane, top in lanes.items()],
        others=[each for ref, each in placed.items() if ref not in on_path],
        on_path=[each for ref, each in placed.items() if ref in on_path],
        parents=[
            (placed[dot.parent], placed[dot.ref]) for dot in drawn if dot.parent in placed and dot.parent
        ],
        hops=[(placed[hop.source], placed[hop.version]) for hop in answer.hops],
        height=_LANE * len(lanes),
        left_out=len(dots) - len(drawn),
    )


def _start(answer: Answer) -> tuple[str, str]:
    """The style and the name of the place where a path starts. Only a complete answer has an origin."""
    if answer.status is Status.INCOMPLETE:
        return "end", "The evidence ends here"
    if not answer.complete:
        return "end", "The evidence ends here: the earliest that was seen"
    return "origin", "A possible origin" if len(answer.candidates) > 1 else "Origin"


def _path(answer: Answer, start: Ref, dots: Mapping[Ref, Dot]) -> list[_Stop]:
    """From `start` to the target. Revisions in a row make one stop."""
    onward = {hop.source: hop for hop in reversed(answer.hops)}
    stops = [_Stop(dots[start], ())]
    while (at := stops[-1].dot.ref) != answer.target and at in onward:
        hop, before = onward.pop(at), stops[-1].hops
        if before and before[-1].kind == hop.kind == "revision":
            stops[-1] = _Stop(dots[hop.version], (*before, hop))
        else:
            stops.append(_Stop(dots[hop.version], (hop,)))
    return stops


def _chosen(answer: Answer, dots: Sequence[Dot], on_path: set[Ref]) -> list[Dot]:
    """All of a small history. Of a large one, the path first, then what was remarked on, then the rest."""
    remarked = {remark.ref for remark in (*answer.missing, *answer.findings, *answer.rivals)}
    chosen = set(on_path)
    lanes = {dot.lane for dot in dots if dot.ref in on_path}
    for dot in sorted(dots, key=lambda dot: (dot.ref not in remarked, dot.lane not in lanes)):
        if len(chosen) < _MOST_DOTS and (dot.lane in lanes or len(lanes) < _MOST_LANES):
            chosen.add(dot.ref)
            lanes.add(dot.lane)
    return [dot for dot in dots if dot.ref in chosen]


def _label(lane: str, lanes: Sequence[str]) -> str:
    """A long name is cut around the place where it first differs from the name that is most like it."""
    if len(lane) <= _LONGEST_LABEL:
        return lane
    others = (other for other in lanes if other != lane)
    shared = max((len(os.path.commonprefix([lane, other])) for other in others), default=0)  # noqa: RUF071
    start = max(0, min(shared - _LONGEST_LABEL // 2, len(lane) - _LONGEST_LABEL))
    end = start + _LONGEST_LABEL
    return ("…" if start else "") + lane[start:end] + ("…" if end < len(lane) else "")
