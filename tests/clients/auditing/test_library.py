"""`firsthand.audit` and `firsthand.verify` say what the commands say."""

import dataclasses
import json

import pytest

import firsthand
from firsthand.sdk.ledger import connect
from support.audited import flatter, stored_run
from support.tools import PROJECT

VECTORS = PROJECT / "tests" / "vectors"


def assert_same(value, shown):
    """Every field of the JSON is an attribute with the same value."""
    if dataclasses.is_dataclass(value):
        for name, each in shown.items():
            assert_same(getattr(value, name), each)
    elif isinstance(value, list | tuple):
        for pair in zip(value, shown, strict=True):
            assert_same(*pair)
    else:
        assert value == shown


def test_results_match_the_commands_json(common, cli):
    with connect() as ledger:
        run = stored_run(ledger, "flattered", lie=flatter)
    audited, verified = firsthand.audit(run), firsthand.verify(run)
    assert (audited.verdict, audited.findings[0].kind, verified.outcome) == (
        "contradicted",
        "rewritten",
        "verified",
    )
    for result, command in ((audited, "audit"), (verified, "verify")):
        shown = json.loads(cli(command, run, "--json").stdout)
        assert result.to_json() == shown
        assert_same(result, shown)
    ledger = firsthand.verify()
    assert ledger.counts["runs"] >= 1
    assert_same(ledger, ledger.to_json())


def test_a_bundle_needs_no_ledger_and_a_path_is_always_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle = tmp_path / "last"
    bundle.write_bytes((VECTORS / "bundle-v1.zip").read_bytes())
    trust = VECTORS / "bundle-v1.trust.json"
    assert firsthand.verify(bundle.relative_to(tmp_path), trust=str(trust)).outcome == "verified"
    assert firsthand.verify(bundle).outcome == "incomplete"
    assert firsthand.audit(bundle, trust=trust).evidence.outcome == "verified"


@pytest.mark.parametrize("check", ["audit", "verify"])
@pytest.mark.parametrize("named", ["", "no such run", "missing.zip"])
def test_what_cannot_be_checked_raises(common, check, named):
    with pytest.raises(firsthand.FirsthandError):
        getattr(firsthand, check)(named)
