"""A version 1 bundle of a sandboxed, traced run of the demonstration's agent against its scripted model.

Every later release must open it. Never make it again.
"""

import json
from pathlib import Path

from support.bundles import unzipped, zipped

BUNDLE = Path(__file__).parent / "bundle-v1.zip"
TRUST = BUNDLE.with_suffix(".trust.json")


def test_it_verifies(cli):
    result = cli("verify", BUNDLE, "--trust", TRUST, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["outcome"], report["basis"]["events"]) == (0, "verified", 32)
    assert report["basis"]["stamp"]["independent"] is False


def test_it_audits(cli):
    result = cli("audit", BUNDLE, "--trust", TRUST, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["verdict"], report["coverage"]["corroborated"]) == (
        0,
        "corroborated",
        11,
    )


def test_an_audit_of_a_changed_copy_is_contradicted(cli, tmp_path):
    files = unzipped(BUNDLE.read_bytes())
    for name in ("record/trajectory.json", "contents.signed"):
        (tmp_path / "changed.zip").write_bytes(zipped({**files, name: files[name][:-1]}))
        result = cli("audit", tmp_path / "changed.zip", "--trust", TRUST, "--json")
        assert (result.returncode, json.loads(result.stdout)["verdict"]) == (1, "contradicted")
