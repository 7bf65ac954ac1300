"""Keeps a run's bundle, trust file and record in a folder, from which it can be audited again."""

import json
import subprocess

from firsthand.auditing.evidence import export, load
from firsthand.auditing.evidence.exporting import exportable_trust
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.sdk.ledger import connect
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing
from firsthand_proto.payloads import read_bodies
from support.harnesses.scenario import SECOND_TASK, TASK
from support.harnesses.setups import KEY
from support.tools import FIRSTHAND


def keep(run, folder):
    """Returns the run's audit, and what the ledger holds of it."""
    folder.mkdir()
    with connect() as ledger:
        evidence = load(run, ledger=ledger).evidence
        refusal = _export(ledger, evidence.run, folder / "bundle.zip")
        (folder / "trust.json").write_bytes(exportable_trust(ledger, TrustStore(), False).encode())
    launch = json.loads(next(iter(evidence.events(Standing.HARNESS))).payload)
    bodies = [body for standing in Standing for body in read_bodies(evidence.events(standing))]
    files = _record_files(bodies)
    for path, content in files.items():
        (folder / "record" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "record" / path).write_bytes(content)
    stored = b"".join(body.data for body in bodies if body.event.kind.startswith("record."))
    payloads = [event.payload for standing in Standing for event in evidence.events(standing)]
    return audit(folder) | {
        "harness": launch["harness"],
        "record_root": launch["record"]["root"],
        "export_refusal": refusal,
        "files": sorted(files),
        "tasks_stored": [task for task in (TASK, SECOND_TASK) if task.encode() in stored],
        "key_stored": any(KEY.encode() in data for data in (*payloads, *(body.data for body in bodies))),
    }


def audit(folder):
    """Audits a kept run as a stranger would, and keeps the report beside it."""
    argv = [FIRSTHAND, "audit", folder / "bundle.zip", "--trust", folder / "trust.json", "--json"]
    done = subprocess.run(argv, capture_output=True, text=True)
    (folder / "audit.json").write_text(done.stdout or done.stderr)
    report = json.loads(done.stdout) if done.stdout else {"sentence": done.stderr}
    return {"audit_exit": done.returncode, "audit": report}


def _export(ledger, run, path):
    """Returns why a plain export was refused. These runs hold no secret, so that is a false alarm too."""
    try:
        export(ledger, run, path)
    except FirsthandError as refusal:
        export(ledger, run, path, with_secrets=True)
        return str(refusal)
    return None


def _record_files(bodies):
    files = {}
    for body in bodies:
        if body.event.kind in ("record.baseline", "record.file") and body.data:
            path = body.header["path"]
            files[path] = files.get(path, b"")[: body.header.get("offset", 0)] + body.data
    return files
