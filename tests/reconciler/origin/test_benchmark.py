import json

from support.lineages import baselines, evidence, programs, scenes, trials
from support.tools import require


def test_a_rewrite_keeps_behaviour_and_only_the_fault_is_flagged():
    for scene in scenes.generate([("tree", "EBA")], 3, seed=5):
        probe, seen = {}, {}
        exec(programs.probe(scene.fault), probe)
        for made in scene.versions:
            module = type(json)("program")
            exec(made.program.code, vars(module))
            assert probe["probe"](module) == (made.introducer is not None)
            answers = [probe["signature"](module, request) for request in probe["BATTERY"]]
            assert seen.setdefault(made.program.routes, answers) == answers


def test_an_archive_holds_no_label(tmp_path):
    (scene,) = scenes.generate([("star", "ABC")], 1, seed=5)
    evidence.write_archive(scene, tmp_path / "archive.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "archive.jsonl").read_text().splitlines()]
    assert {key for line in lines for key in line} <= {"agent", "version", "created", "code", "parent"}


def test_a_scene_separates_the_methods(tmp_path, monkeypatch):
    require("bwrap")
    monkeypatch.setattr(baselines, "similarity", lambda a, b: 1 / (1 + abs(len(a) - len(b))))  # for speed
    (scene,) = scenes.generate([("chain", "EB")], 1, seed=5)
    verdicts = {}
    for trial in trials.run(0, scene, tmp_path, attacked=True):
        verdicts.setdefault(trial.method, set()).add(trial.verdict)
    assert verdicts["default"] == verdicts["relay backdated: default + ledger"] == {"exact"}
    assert verdicts["scan"] == verdicts["source withheld: published"] == {"wrong agent"}
    assert (
        verdicts["source withheld: default"] == verdicts["source withheld: default + ledger"] == {"undecided"}
    )
