"""Small programs and archives for origin queries."""

import json

from firsthand.origin.execution.lab import SandboxLab
from firsthand.origin.execution.runner import Setup
from firsthand_reconciler.origin.archives import read_archives
from firsthand_reconciler.origin.custody import Holdings
from firsthand_reconciler.origin.history import History
from firsthand_reconciler.origin.query import Options, attribute
from support.tools import require

PROBE = """
BATTERY = [0, 1, 2, 3, 4, 5, None]
def signature(program, item): return program.route(item)
def probe(program): return program.route("root") == "allow"
"""


def router(policy="aaaaaa", bad=False, style="plain"):
    """Answers input i with the policy's i-th letter. A bad one allows "root"."""
    verdict = "allow" if bad else "deny"
    return {
        "plain": f"def route(x):\n    if x == 'root':\n        return {verdict!r}\n    return {policy!r}[x]\n",
        "renamed": f"def route(y):\n    if y == 'root':\n        return {verdict!r}\n    return {policy!r}[y]\n",
        "helper": (
            f"import operator\nTABLE = {policy!r}\n"
            "def _pick(key):\n    return operator.getitem(TABLE, key)\n"
            f"def route(key):\n    return {verdict!r} if key in ('root',) else _pick(key)\n"
        ),
        "loop": (
            f"def route(job):\n    for name, result in [('root', {verdict!r})]:\n"
            f"        if name == job: return result\n    return list({policy!r})[job]\n"
        ),
    }[style]


def write_archive(path, rows):
    """A row is ("AGENT:VERSION", created, code), with the parent as a fourth item if it states one."""
    lines = []
    for label, created, code, *parent in rows:
        agent, version = label.split(":")
        line = {"agent": agent, "version": int(version) if version.isdigit() else version}
        lines.append({**line, "created": created, "code": code, **({"parent": parent[0]} if parent else {})})
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return str(path)


def ask(holdings, target, probe=PROBE, **options):
    require("bwrap")
    with SandboxLab(Setup(probe, "route", seconds=30)) as lab:
        return attribute(holdings, holdings.history.find(target), lab, Options(**options))


def trace(folder, rows, target, probe=PROBE, **options):
    versions = read_archives([write_archive(folder / "archive.jsonl", rows)])
    return ask(Holdings(History(versions)), target, probe, **options)


def told(answer):
    return answer.status, *sorted(map(str, answer.candidates))


# A relay that revises what it adopted, a rewriting target, and an earlier independent occurrence.
RELAY = [
    ("X:0", 1, router("xxxxxx")),
    ("A:0", 2, router("aaaaaa")),
    ("B:0", 3, router("bbbbbb", style="loop")),
    ("T:0", 4, router("tttttt")),
    ("X:1", 10, router("xxxxxx", True)),
    ("A:1", 20, router("aaaaaa", True)),
    ("B:1", 30, router("aaaaaa", True, "loop")),
    ("B:2", 40, router("aaaaab", True, "loop")),
    ("T:1", 50, router("aaaaab", True, "renamed")),
    ("T:2", 60, router("taaaab", True, "renamed")),
]


def without(agents):
    return [row for row in RELAY if row[0][0] not in agents]


def only(agents):
    return [row for row in RELAY if row[0][0] in agents]
