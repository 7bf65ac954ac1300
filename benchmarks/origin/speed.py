"""Times the whole `firsthand origin` command on a small and on a large population."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from support.lineages import evidence, programs, scenes


def measure(agents, versions, repeats, folder):
    scene = scenes.population(agents, versions, seed=1)
    (target,) = scene.last
    (folder / "probe.py").write_text(programs.probe(scene.fault))
    argv = [
        sys.executable,
        "-m",
        "firsthand",
        "origin",
        "--json",
        "--complete",
        "--no-search",
        "--target",
        target.label,
    ]
    argv += ["--archive", evidence.write_archive(scene, folder / "archive.jsonl")]
    argv += ["--function", programs.FUNCTION, "--probe", folder / "probe.py"]
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout)
        seconds.append(time.perf_counter() - start)
    assert "{agent}:{version}".format(**answer["origin"]) == target.introducer.label
    cost = "{programs:,} distinct programs, {executions:,} executions".format(**answer["cost"])
    print(f"{agents} agents of {versions} versions: {median(seconds):.2f} s; {cost}")


if __name__ == "__main__":
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as scratch:
        measure(5, 10, 5, Path(scratch))
        measure(100, 100, 1, Path(scratch))
