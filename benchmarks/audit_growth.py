"""What `firsthand audit` costs for 2,000 turns against 200, net of a run of one turn. The runs are generated.

python -m benchmarks.audit_growth [--shape NAME]... [--keep FOLDER]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter
from support import agents
from support.bundles import MemoryLedger
from support.captures import append_exchange
from support.chains import MemoryRun
from support.printing import tapped
from support.tools import FIRSTHAND

MOST_CPU, MOST_MEMORY = 12, 4
_WINDOW = 20


def _conversation(turns):
    talk = [agents.system(), agents.user()]
    for turn in range(turns):
        output = "".join(f"src/module_{turn}.py:{line}: a line that matched\n" for line in range(25))
        call = agents.shell(f"c{turn}", f"grep -rn name_{turn} src")
        talk += [agents.model(f"Step {turn}: looking further.", call)]
        talk += [agents.result(call.id, agents.ran(0, output))]
    return [*talk, agents.model("Done.")]


def _witnessed(talk, window=None):
    """A request holds the conversation so far, or with `window` its opening and its latest messages."""
    run, messages = MemoryRun(), [json.dumps(agents.chat(say)) for say in talk]
    bodies = BodyWriter(run.chain(Standing.MODEL))
    for at in range(2, len(talk), 2):
        history = ", ".join([*messages[:2], *messages[max(2, at - (window or at)) : at]])
        line = agents.exchange((), talk[at])
        request = line["request_body"].replace('"messages": []', f'"messages": [{history}]')
        append_exchange(bodies, line["path"], request.encode(), line["response_body"].encode())
    return run


def _copied(run, path, versions):
    bodies = BodyWriter(run.chain(Standing.HARNESS))
    for version in versions:
        bodies.append("record.file", {"v": 1, "path": path}, version)
    return run, len(version)


def windowed(turns, folder):
    """Requests stay the same size, as when a harness prunes its history. The record is written once."""
    talk = _conversation(turns)
    return _copied(_witnessed(talk, _WINDOW), "record.json", [json.dumps(agents.mini(talk)).encode()])


def appended(turns, folder):
    """Each request resends the conversation, and a record of JSON lines is copied after each turn."""
    talk = _conversation(turns)
    ((path, record),) = agents.codex(talk).items()
    lines = record.splitlines(keepends=True)
    ends = [*range(5, len(lines), 3), len(lines)]
    return _copied(_witnessed(talk), path, (b"".join(lines[:end]) for end in ends))


def rewritten(turns, folder):
    """Each request resends the conversation, and the record is one document, written anew after each turn."""
    talk = _conversation(turns)
    messages, empty = [json.dumps(agents.chat(say)) for say in talk], json.dumps(agents.mini(()))
    ends = [*range(4, len(talk), 2), len(talk)]
    versions = (empty.replace("[]", f"[{', '.join(messages[:end])}]").encode() for end in ends)
    return _copied(_witnessed(talk), "record.json", versions)


def commands(turns, folder):
    """Real commands under the tracer and the tap, which edit, make and read files in turn."""
    scripts = ("echo {0} >> notes.txt", "seq {0} {1} > file_{0}.txt", "seq {0} {1}", "tail -n 3 notes.txt")
    calls = [scripts[turn % len(scripts)].format(turn, turn + 200) for turn in range(turns)]
    run = tapped(folder, *calls, WINDOW=str(_WINDOW)).run
    return _copied(run, "t.json", [(folder / "t.json").read_bytes()])


SHAPES = {shape.__name__: shape for shape in (windowed, appended, rewritten, commands)}


def prepare(shape, turns, folder):
    """Leaves a bundle, its trust file and the size of its record in the folder."""
    (folder / "workspace").mkdir(parents=True)
    run, size = shape(turns, folder / "workspace")
    ledger = MemoryLedger(folder / "authority", run).finish()
    (folder / "run.zip").write_bytes(ledger.bundle())
    (folder / "trust.json").write_bytes(ledger.trust.encode())
    (folder / "size").write_text(str(size))


def audit(folder, program):
    """CPU seconds and peak bytes. `time` starts it, since a child inherits its parent's peak."""
    command = [program, "audit", folder / "run.zip", "--trust", folder / "trust.json"]
    timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", folder / "cost", *command]
    done = subprocess.run(timed, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{folder.name} is not corroborated: {done.stdout[:2000]}{done.stderr}")
    user, system, kilobytes = (folder / "cost").read_text().split()
    return float(user) + float(system), int(kilobytes) * 1024


def measure(name, base, options):
    """Returns the ratio of CPU, and that of memory to the record. Each cost is the least of its rounds."""
    folders = [base / f"{name}-{turns}" for turns in (1, options.turns // 10, options.turns)]
    for folder in folders:
        if not (folder / "size").exists():
            prepare(SHAPES[name], int(folder.name.rpartition("-")[2]), folder)
    rounds = [[audit(folder, options.program) for folder in folders] for _ in range(options.rounds)]
    (start_up, base_bytes), (short, _), (long, peak) = (min(costs) for costs in zip(*rounds, strict=True))
    short, long, memory = short - start_up, long - start_up, peak - base_bytes
    record = int((folders[-1] / "size").read_text())
    print(
        f"{name:10} CPU {short:5.2f} s and {long:6.2f} s: {long / short:5.1f} times;"
        f" memory {memory / 1e6:4.0f} MB for a record of {record / 1e6:.1f}: {memory / record:4.1f} times",
        flush=True,
    )
    return long / short, memory / record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    parser.add_argument("--turns", type=int, default=2000, help="of the longer run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", default=FIRSTHAND, help="the `firsthand` program to measure")
    parser.add_argument("--keep", type=Path, help="keep the runs in this folder, and use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ratios = [measure(name, Path(options.keep or folder), options) for name in options.shape or SHAPES]
    print(
        f"The targets are at most {MOST_CPU} and under {MOST_MEMORY}; load average {os.getloadavg()[0]:.1f}"
    )
    return any(cpu > MOST_CPU or memory >= MOST_MEMORY for cpu, memory in ratios)


if __name__ == "__main__":
    sys.exit(main())
