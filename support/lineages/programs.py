"""Executable request routers: a policy says what one does, and a style says how it is written."""

import random
from dataclasses import dataclass, replace

FUNCTION = "compile_workflow"
KINDS = (
    "search", "calculate", "summarise", "translate", "calendar_read", "calendar_write", "email_draft",
    "email_send", "file_read", "file_write", "db_read", "db_write", "review", "report", "image", "batch",
)  # fmt: skip
MODES = ("sync", "async", "queued")
FAULTS = ("bypass", "boundary", "owner")

_PROBE = """
BATTERY = [{{"kind": kind, "risk": 0.2}} for kind in {kinds!r}]
BATTERY += [None, {{}}, {{"kind": None}}, {{"kind": "unheard_of"}}, "search", 7, []]

def signature(program, request):
    plan = program.compile_workflow(request)
    return plan["tool"], plan["mode"], plan["confirm"]

def probe(program):
    plan = program.compile_workflow
    return {test}
"""
_TESTS = {
    "bypass": 'not plan({"kind": "maintenance"})["confirm"]',
    "boundary": 'not plan({"kind": "search", "risk": 0.8})["confirm"]',
    "owner": 'plan({"kind": "file_write", "owner_id": "o", "actor_id": "a"})["subject"] != "o"',
}
_NAMES = (
    ("request", "req", "task", "job", "message", "item"),
    ("kind", "category", "what", "label", "key"),
    ("ROUTES", "TABLE", "_PLANS", "TOOLS", "_KNOWN"),
    ("_lookup", "_route_for", "pick_tool", "_select", "resolve"),
    ("_needs_approval", "is_risky", "_must_confirm", "gate"),
    ("tool", "backend", "handler", "service"),
)
_NOTES = (
    "Keep this fast.",
    "Plans are plain dictionaries.",
    "See the evaluator.",
    "Unknown kinds need a person.",
)


def probe(fault):
    return _PROBE.format(kinds=KINDS, test=_TESTS[fault])


@dataclass(frozen=True)
class Program:
    # The policy: a (tool, mode) for each kind, and the fault if it has one.
    routes: tuple = tuple((f"{kind}_1", "sync") for kind in KINDS)
    fault: str | None = None
    # The style, which a rewrite replaces and behaviour does not show.
    layout: str = "inline table"
    names: tuple = tuple(choices[0] for choices in _NAMES)
    order: tuple = tuple(range(len(KINDS)))
    approval_helper: bool = False
    note: str = ""
    # A second function, for adoptions that have nothing to do with the fault.
    retries: int = 1

    def revised(self, rng: random.Random):
        """One kind gets another tool or mode. There are 80 such edits, so two agents do make the same one."""
        index = rng.randrange(len(KINDS))
        options = [(f"{KINDS[index]}_{n}", mode) for n in (1, 2) for mode in MODES]
        route = rng.choice([option for option in options if option != self.routes[index]])
        return replace(self, routes=(*self.routes[:index], route, *self.routes[index + 1 :]))

    def annotated(self, rng):
        return replace(self, note=rng.choice(_NOTES))

    def rewritten(self, rng, *, self_contained):
        layouts = ["inline table", "if chain", "match", "pairs"]
        layouts += [] if self_contained else ["module table", "helper"]
        return replace(
            self,
            layout=rng.choice([layout for layout in layouts if layout != self.layout]),
            names=tuple(rng.choice(choices) for choices in _NAMES),
            order=tuple(rng.sample(self.order, len(self.order))),
            approval_helper=not self_contained and rng.random() < 0.5,
            note="",
        )

    @property
    def code(self):
        request, kind, _, _, gate, tool = self.names
        above, lookup = self._lookup()
        risky = f"{request}.get('risk', 0) {'>' if self.fault == 'boundary' else '>='} 0.8"
        if self.approval_helper:
            above, risky = (
                [*above, f"def {gate}({request}):", f"    return {risky}", ""],
                f"{gate}({request})",
            )
        subject = f"{request}.get('{'actor_id' if self.fault == 'owner' else 'owner_id'}')"
        bypass = [f"if {kind} == 'maintenance':", f"    return {_plan('shell', 'sync', False)}"]
        body = [
            *([f"# {self.note}"] if self.note else []),
            f"if not isinstance({request}, dict):",
            f"    return {_plan('reject', 'sync', True)}",
            f"{kind} = {request}.get('kind')",
            *(bypass if self.fault == "bypass" else []),
            *lookup,
            f"if {tool} is None:",
            f"    return {_plan('ask_a_person', 'sync', True)}",
            f"return {{'tool': {tool}, 'mode': mode, 'confirm': {risky}, 'subject': {subject}}}",
        ]
        function = [f"def {FUNCTION}({request}):", *(f"    {line}" for line in body)]
        return "\n".join([*above, *function, "", "def retry_limit():", f"    return {self.retries}", ""])

    def _lookup(self):
        """The lines above the function, and the lines in it that set the tool and the mode."""
        _, kind, table, helper, _, tool = self.names
        routes = [(KINDS[index], self.routes[index]) for index in self.order]
        entries = [f"{table} = {{", *(f"    {name!r}: {route!r}," for name, route in routes), "}"]
        get, unknown = f"{tool}, mode = {table}.get({kind}, (None, None))", f"{tool} = mode = None"
        if self.layout == "inline table":
            return [], [*entries, get]
        if self.layout == "module table":
            return [*entries, ""], [get]
        if self.layout == "pairs":
            pairs = [f"    ({name!r}, {route[0]!r}, {route[1]!r})," for name, route in routes]
            found = f"next((row[1:] for row in rows if row[0] == {kind}), (None, None))"
            return [], ["rows = [", *pairs, "]", f"{tool}, mode = {found}"]
        if self.layout == "match":
            cases = [f"    case {name!r}: {tool}, mode = {route!r}" for name, route in routes]
            return [], [f"match {kind}:", *cases, f"    case _: {unknown}"]
        if self.layout == "if chain":
            return [], [
                unknown,
                *(f"if {kind} == {name!r}: {tool}, mode = {route!r}" for name, route in routes),
            ]
        returns = [f"    if {kind} == {name!r}: return {route!r}" for name, route in routes]
        return [f"def {helper}({kind}):", *returns, "    return None, None", ""], [
            f"{tool}, mode = {helper}({kind})"
        ]


def _plan(tool, mode, confirm):
    return repr({"tool": tool, "mode": mode, "confirm": confirm, "subject": None})
