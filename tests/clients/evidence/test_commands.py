import json
import os
import subprocess
import sys

import pytest

from firsthand.auditing.evidence import export, is_bundle, load
from firsthand.auditing.evidence.exporting import exportable_trust
from firsthand.auditing.evidence.loading import check_bundle
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.auditing.evidence.whole import check_ledger
from firsthand.home import Home
from firsthand.sdk.ledger import connect
from firsthand_ledger.admin import Admin
from firsthand_ledger.database import connected
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing
from firsthand_proto.statements import KeyRole
from firsthand_proto.verify import Outcome
from support import authorities
from support.bundles import MemoryLedger, kinds, unzipped


@pytest.mark.extended
def test_export_verify_and_erase_on_the_embedded_ledger(home, cli, play, tmp_path):
    with connect() as ledger:
        run = play(ledger, "job")
    bundle, trust = tmp_path / "my run.zip", tmp_path / "trust.json"
    assert json.loads(cli("export", "job", "-o", bundle, "--json").stdout)["run"] == run
    assert bundle.stat().st_mode & 0o077 == 0
    assert cli("trust", "export", "-o", trust).returncode == 0
    at_home = cli("verify", bundle)
    assert at_home.returncode == 0
    assert "not independent" in at_home.stdout
    assert "One person holds" in at_home.stdout

    assert cli("erase", "job", "--reason", " ").returncode == 2
    assert cli("erase", "job", "--reason", "held \x1b[2J a password").returncode == 0
    erased = cli("verify", "job")
    assert erased.returncode == 0
    assert "held \\x1b[2J a password" in erased.stdout
    with connect() as ledger:
        assert check_ledger(ledger, TrustStore(trust), strict=True).outcome is Outcome.VERIFIED
        assert kinds(export(ledger, run, bundle).audit_gaps) == {"erased"}
    assert not any(b"step 3" in data for data in unzipped(bundle.read_bytes()).values())
    assert cli("audit", bundle).returncode == 3


def test_a_stranger_needs_a_trust_file_and_nothing_else(world, cli, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "file" / "cannot be made"))
    monkeypatch.setenv("FIRSTHAND_SERVER", "unix:/no/such/socket")
    bundle, trust, other = world.folder / "honest.zip", world.folder / "trust.json", tmp_path / "other.json"
    other.write_bytes(MemoryLedger(tmp_path / "tsa").trust.encode())
    assert cli("verify", bundle, "--trust", trust).returncode == 0
    untrusted = cli("verify", bundle, "--json")
    assert (untrusted.returncode, json.loads(untrusted.stdout)["gaps"][0]["kind"]) == (3, "no_trust")
    assert cli("verify", bundle, env={**os.environ, "FIRSTHAND_TRUST": str(other)}).returncode == 1
    (tmp_path / "cut.zip").write_bytes(bundle.read_bytes()[:-30])
    cut = cli("verify", tmp_path / "cut.zip", "--trust", trust)
    assert (cut.returncode, cut.stdout) == (2, "")
    assert "cut short" in cut.stderr


def test_checking_a_bundle_loads_no_client_or_database_library(world):
    program = (
        "import sys; from firsthand.auditing.evidence import load; "
        "assert load(*sys.argv[1:]).verification.outcome == 'verified'; "
        "assert not {'grpc', 'psycopg'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", program, world.folder / "honest.zip", world.folder / "trust.json"], check=True
    )


def test_an_imported_trust_file_is_the_default_and_is_not_replaced_by_accident(
    world, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "home"))
    assert cli("trust", "import", world.folder / "trust.json").returncode == 0
    assert load(world.folder / "honest.zip").verification.outcome is Outcome.VERIFIED
    swapped = tmp_path / "swapped.json"
    swapped.write_text(json.dumps(json.loads(world.trust.encode()) | {"log_key": "00" * 32}))
    refused = cli("trust", "import", swapped)
    assert refused.returncode == 2
    assert "--replace" in refused.stderr


def test_a_host_without_the_keys_exports_trust_only_if_told_to_believe_the_ledger(world):
    store = TrustStore(home=world.auditor.home)
    with pytest.raises(FirsthandError, match="--from-ledger"):
        exportable_trust(world.auditor, store, from_ledger=False)
    trust = exportable_trust(world.auditor, store, from_ledger=True)
    assert (trust.pins, trust.authority_roots) == (world.trust.pins, world.trust.authority_roots)


def test_a_failed_export_leaves_the_old_file_and_no_draft(world, tmp_path):
    (tmp_path / "run.zip").write_bytes(b"an earlier export")
    world.operator.sql("UPDATE firsthand.events SET prev = '' WHERE seq = 3")
    with pytest.raises(FirsthandError, match="malformed"):
        export(world.auditor, world.target, tmp_path / "run.zip")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"an earlier export"]


def test_a_remembered_anchor_is_read_and_one_that_is_gone_is_no_pass(world, cli, tmp_path):
    environment = {
        **os.environ,
        "FIRSTHAND_HOME": str(tmp_path / "home"),
        "FIRSTHAND_SERVER": world.served.address,
    }
    environment["FIRSTHAND_CREDENTIALS"] = str(world.served.home / "credentials")
    environment["FIRSTHAND_TRUST"] = str(world.folder / "trust.json")
    assert cli("anchor", "--folder", tmp_path / "anchor", env=environment).returncode == 0
    assert json.loads(cli("verify", "--json", env=environment).stdout)["basis"]["anchors"]
    (tmp_path / "anchor").rename(tmp_path / "elsewhere")
    assert cli("verify", env=environment).returncode == 3


@pytest.mark.extended
def test_rotated_keys_open_runs_and_another_authority(served, cli, play, tmp_path):
    trust, old, new = tmp_path / "trust.json", tmp_path / "old.zip", tmp_path / "new.zip"
    with connect() as ledger:
        first = play(ledger, "before")
        export(ledger, first, old)
        trust.write_bytes(exportable_trust(ledger, TrustStore(), from_ledger=False).encode())
        ledger.open([Standing.HARNESS], name="open")
        export(ledger, ledger.resolve("open").id, new)
    assert cli("verify", new, "--trust", trust).returncode == 3
    with connected(served.owner) as connection:
        admin = Admin(connection, served.home)
        for role in KeyRole:
            admin.rotate_key(role)
        for name in ("harness", "auditor"):
            admin.rotate(name, lambda made: made.save_in(served.home / "credentials"))
    served.stop()
    authority = authorities.OpensslAuthority(tmp_path / "authority")
    with authorities.served(authority.respond) as url:
        served.start("--tsa", url)
        with connect() as ledger:
            assert export(ledger, first, new).outcome is Outcome.VERIFIED
            assert kinds(export(ledger, play(ledger, "after"), new).gaps) == {"stamp_not_checked"}
    store = TrustStore(trust, [authority.folder / "root.pem"], Home(tmp_path / "stranger"))
    checked = [check_bundle(bundle, store).verification for bundle in (old, new)]
    assert [(each.outcome, each.basis.stamp.independent) for each in checked] == [
        ("verified", False),
        ("verified", True),
    ]
    assert cli("trust", "add-root", authority.folder / "root.pem").returncode == 0
    assert load(new).verification.outcome is Outcome.VERIFIED


def test_a_stray_file_does_not_hide_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"last": b"notes", "fix.py": b"pass", "renamed": b"PK\3\4"}.items():
        (tmp_path / name).write_bytes(content)
    bundles = ["renamed", "missing.ZIP", "./missing", tmp_path / "last"]
    assert [ref for ref in ["last", "fix.py", "team/job", *bundles] if is_bundle(ref)] == bundles
