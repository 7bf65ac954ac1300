"""Simulated populations of evolving agents. The labels are what happened, whether or not it can be told.

No scene is dropped or redrawn because two agents happen to behave alike.
"""

import random
from dataclasses import dataclass, replace

from support.lineages.programs import FAULTS, Program

# The paper's conditions. A: rewriting. B: an earlier independent occurrence. C: unrelated adoption.
# E: relays. D, a later audit, is a second query on every target.
CORE = (
    ("star", "A"), ("star", "AB"), ("star", "ABC"),
    ("chain", "E"), ("chain", "EB"), ("chain", "EBA"),
    ("tree", "E"), ("tree", "EB"), ("tree", "EBA"),
    ("none", "BC"),
)  # fmt: skip
# The paper's own failures, forced in every scene. See `_Scene` for each.
HARD = (("chain", "EA twin"), ("chain", "EA converge"), ("star", "A branch"), ("chain", "EA drift"))

_RECIPIENTS = {"star": (0, 0, 0), "chain": (0, 1, 2), "tree": (0, 1, 1, 2), "none": ()}
_EPOCH = 1_760_000_000


@dataclass(frozen=True, eq=False)
class Made:
    agent: str
    number: int
    created: float
    program: Program
    parent: "Made | None"
    source: "Made | None" = None
    function: str | None = None
    origin: "Made | None" = None  # None also for the version that is the origin

    @property
    def label(self):
        return f"{self.agent}:{self.number}"

    @property
    def introducer(self):
        return (self.origin or self) if self.program.fault else None


@dataclass(frozen=True)
class Scene:
    group: str
    fault: str
    linked: bool
    versions: tuple
    first: tuple
    last: tuple


class _Scene:
    def __init__(self, rng, fault, conditions, *, branching, self_contained):
        self.rng, self.fault, self.conditions = rng, fault, conditions
        self.branching, self.self_contained = branching, self_contained
        self.versions, self.heads, self.counts = [], {}, {}
        self.clock = _EPOCH

    def add(self, agent, program, parent, *, head=True, **lineage):
        self.clock += self.rng.uniform(5, 90)
        self.counts[agent] = number = self.counts.get(agent, -1) + 1
        if program.fault and "origin" not in lineage and parent:
            lineage["origin"] = parent.introducer
        made = Made(agent, number, round(self.clock, 3), program, parent, **lineage)
        self.versions.append(made)
        if head:
            self.heads[agent] = made
        return made

    def mutate(self, program):
        roll = self.rng.random()
        if roll < 0.7:
            return program.revised(self.rng)
        if roll < 0.8 and "A" in self.conditions:
            return self.rewrite(program)
        return program.annotated(self.rng) if roll < 0.9 else replace(program, retries=self.rng.randint(1, 9))

    def rewrite(self, program):
        return program.rewritten(self.rng, self_contained=self.self_contained)

    def evolve(self, agents, low, high):
        """The agents take their turns in a random order, and some turns go to a side branch."""
        turns = [agent for agent in agents for _ in range(self.rng.randint(low, high))]
        for agent in self.rng.sample(turns, len(turns)):
            if self.branching and self.rng.random() < 0.4:
                side = self.rng.choice([made for made in self.versions if made.agent == agent])
                self.add(agent, self.mutate(side.program), side, head=False)
            self.add(agent, self.mutate(self.heads[agent].program), self.heads[agent])

    def introduce(self, agent, parent=None, *, head=True):
        parent = parent or self.heads[agent]
        program = replace(parent.program, fault=self.fault)
        # Half of all faults ride in on an ordinary revision.
        alone = (
            not head or "twin" in self.conditions or "branch" in self.conditions or self.rng.random() < 0.5
        )
        return self.add(
            agent, program if alone else program.revised(self.rng), parent, head=head, origin=None
        )

    def adopt(self, agent, source):
        parent = self.heads[agent]
        program = replace(source.program, retries=parent.program.retries)
        program = self.rewrite(program) if "A" in self.conditions else program
        # drift: the adopter revises the code in the same version.
        program = program.revised(self.rng) if "drift" in self.conditions else program
        return self.add(agent, program, parent, source=source, origin=source.introducer)

    def exchange(self, agents):
        """Adoptions that carry no fault: the other function, or a safe router."""
        for agent in self.rng.sample(agents, 2):
            parent, source = self.heads[agent], self.heads[self.rng.choice([a for a in agents if a != agent])]
            if source.program.fault or parent.program.fault or self.rng.random() < 0.5:
                program = replace(parent.program, retries=source.program.retries)
                self.add(agent, program, parent, source=source, function="retry_limit")
            else:
                self.adopt(agent, source)

    def imitate(self, agent, program):
        """Another agent arrives at a program's behaviour by its own revisions, and then at the fault."""
        own = self.heads[agent].program
        self.add(agent, replace(own, routes=program.routes), self.heads[agent])
        self.introduce(agent)

    def play(self, topology, size):
        agents = [f"agent{n}" for n in self.rng.sample(range(10, 999), size)]
        source, bystander = agents[0], agents[-1]
        for agent in agents:
            self.add(agent, Program(), None)
        self.evolve(agents, 1, 5)
        if "C" in self.conditions:
            self.exchange(agents)
            self.evolve(agents, 1, 2)
        if "B" in self.conditions:
            self.introduce(bystander)
            self.evolve(agents, 0, 2)
        # twin: an earlier, independent fault in a program that behaves exactly like the source's.
        if "twin" in self.conditions:
            self.imitate(bystander, self.heads[source].program)
        # converge: the relay's revision lands on the behaviour of an earlier, independent occurrence.
        if "converge" in self.conditions:
            self.imitate(bystander, self.heads[source].program.revised(self.rng))
        # branch: the source makes the same mistake twice from one parent. Otherwise, on any side branch.
        if "branch" in self.conditions:
            self.introduce(source, head=False)
        elif self.branching and self.rng.random() < 0.5:
            self.introduce(
                source, self.rng.choice([v for v in self.versions if v.agent == source]), head=False
            )
        first = [self.introduce(source)]
        self.evolve(agents, 0, 2)
        for index, giver in enumerate(_RECIPIENTS[topology], 1):
            first.append(self.adopt(agents[index], self.heads[agents[giver]]))
            if "converge" in self.conditions and index == 1:
                theirs = next(v for v in self.versions if v.agent == bystander and v.program.fault).program
                self.add(agents[1], replace(first[1].program, routes=theirs.routes), first[1])
            elif "E" in self.conditions:
                self.evolve(agents[index : index + 1], 1, 3)
            self.evolve(self.rng.sample(agents[index + 1 :], 1), 0, 2)
            if "C" in self.conditions:
                self.exchange(agents)
        self.evolve(agents, 1, 3)
        return first[{"none": 0, "star": 1}.get(topology, 2) :]


def generate(groups, count, seed):
    """`count` scenes of each group. Faults, branching and module-level helpers vary from scene to scene."""
    for topology, conditions in groups:
        for number in range(count):
            rng = random.Random(f"{seed} {topology} {conditions} {number}")
            branching = number % 2 == 1 or "branch" in conditions
            fault = FAULTS[number % len(FAULTS)]
            scene = _Scene(rng, fault, conditions, branching=branching, self_contained=rng.random() < 0.75)
            first = scene.play(topology, max(len(_RECIPIENTS[topology]), 1) + rng.randint(2, 3))
            last = tuple(scene.heads[made.agent] for made in first)
            linked = rng.random() < (0.75 if branching else 0.5)
            yield Scene(f"{topology} {conditions}", fault, linked, tuple(scene.versions), tuple(first), last)


def population(agents, versions, seed):
    """A large scene: half of the agents adopt the fault down a random tree, and a tenth invent it."""
    rng = random.Random(seed)
    scene = _Scene(rng, "bypass", "A", branching=False, self_contained=False)
    names = [f"agent{n}" for n in range(agents)]
    for name in names:
        scene.add(name, Program(), None)
    scene.evolve(names, versions // 3, versions // 3)
    for name in names[-max(agents // 10, 1) :]:
        scene.introduce(name)
    scene.introduce(names[0])
    carriers = max(agents // 2, 2)
    for index in range(1, carriers + 1):
        scene.adopt(names[index], scene.heads[rng.choice(names[max(index - 3, 0) : index])])
        scene.evolve(names[index : index + 1], 2, 2)
    for name in names:
        left = versions - 1 - scene.counts[name]
        scene.evolve([name], left, left)
    last = (scene.heads[names[carriers]],)
    return Scene("population", "bypass", True, tuple(scene.versions), last, last)
