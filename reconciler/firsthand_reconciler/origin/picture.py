"""The answer as one self-contained page, with the lineage drawn as a lane for each agent."""

from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from firsthand_reconciler.origin.answer import Answer
from firsthand_reconciler.origin.history import Ref, Version
from firsthand_reconciler.origin.survey import Survey

_MAX_LANES = 24
_MAX_DOTS = 160
_LEFT, _TOP, _LANE = 150, 48, 64
_WIDTH = 900
_MIN_STEP, _MAX_STEP = 18, 70


@dataclass(frozen=True)
class _Dot:
    ref: Ref
    x: int
    y: int
    state: str
    role: str


def render(answer: Answer, survey: Survey) -> str:
    history = survey.history
    roles = {ref: "step" for hop in answer.hops for ref in (hop.version, hop.source)}
    roles |= {answer.target: "target", **dict.fromkeys(answer.candidates, "origin")}
    drawn = _choose(answer, survey, roles)
    agents = dict.fromkeys(version.ref.agent for version in drawn)
    lanes = {agent: _TOP + _LANE * index for index, agent in enumerate(sorted(agents))}
    step = min(max((_WIDTH - _LEFT) // len(drawn), _MIN_STEP), _MAX_STEP)
    dots = {
        v.ref: _Dot(v.ref, _LEFT + step * i, lanes[v.ref.agent], _state(survey, v), roles.get(v.ref, ""))
        for i, v in enumerate(drawn)
    }
    parents = ((v, next((a for a in history.ancestors(v) if a.ref in dots), None)) for v in drawn)
    template = files(__package__).joinpath("picture.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(
        answer=answer,
        lanes=lanes,
        dots=dots.values(),
        parents=[(dots[parent.ref], dots[child.ref]) for child, parent in parents if parent],
        hops=[(dots[hop.source], dots[hop.version]) for hop in answer.hops],
        width=_LEFT + step * len(drawn) + 40,
        height=_TOP + _LANE * len(lanes) - 24,
        left_out=len(history.versions) - len(drawn),
    )


def _choose(answer: Answer, survey: Survey, roles: dict[Ref, str]) -> list[Version]:
    """All of a small history. Of a large one, the way to the origin first, then rivals, then the rest."""
    versions = survey.history.versions
    remarked = {remark.ref for remark in (*answer.missing, *answer.findings, *answer.rivals)}
    chosen = {version for version in versions if version.ref in roles}
    agents = {version.ref.agent for version in chosen}
    for version in sorted(versions, key=lambda v: (v.ref not in remarked, v.ref.agent not in agents)):
        if len(chosen) < _MAX_DOTS and (version.ref.agent in agents or len(agents) < _MAX_LANES):
            chosen.add(version)
            agents.add(version.ref.agent)
    return [version for version in versions if version in chosen]


def _state(survey: Survey, version: Version) -> str:
    if version.code is None:
        return "withheld"
    if not survey.lab.has_run(version.code):
        return "untested"
    return "rejected" if survey.observe(version).failure else "flagged" if survey.flagged(version) else "safe"
