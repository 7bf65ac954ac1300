"""Requests to time-stamping authorities keep their distance, also across processes."""

import time
from email.utils import formatdate
from itertools import pairwise
from types import SimpleNamespace

import pytest

import firsthand
from firsthand.auditing.brief import audit_within
from firsthand.auditing.evidence import load
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.auditing.evidence.whole import check_ledger
from firsthand.sdk.ledger import connect
from firsthand_ledger.database import connected
from firsthand_ledger.schema import migrate
from firsthand_ledger.tsa import NotYetError, Stamper
from firsthand_ledger.tsa.turns import Turns
from firsthand_proto.errors import UnreachableError
from support import audited, authorities
from support.ledgers import Served, new_database
from support.tools import wait_for

DIGEST = bytes(32)


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return authorities.OpensslAuthority(tmp_path_factory.mktemp("openssl"))


@pytest.fixture
def authority(outside):
    """An independent authority, which notes when it is asked."""
    asked = []

    def respond(request):
        asked.append(time.monotonic())
        return outside.respond(request)

    with authorities.served(respond) as url:
        yield SimpleNamespace(url=url, asked=asked, root=outside.root_pem.decode())


@pytest.fixture(scope="module")
def database(cluster):
    _, owner = new_database(cluster)
    with connected(owner) as connection:
        migrate(connection)
    return owner


def stamper(database, *urls, interval=600):
    """As another process would make it."""
    return Stamper(urls, turns=Turns(database, interval))


def test_an_authority_that_works_is_waited_for_and_not_passed_over(database, authority):
    seen = []
    with authorities.served(lambda request: b"", seen) as spare:
        assert stamper(database, authority.url, spare).stamp(DIGEST).is_paced
        with pytest.raises(NotYetError) as not_yet:
            stamper(database, f"{authority.url}another/path", spare).stamp(DIGEST)
    assert (len(authority.asked), seen) == (1, [])
    assert 300 < not_yet.value.seconds <= 600


@pytest.mark.parametrize("status, pause", [(429, "3600"), (503, "a date"), (429, "9" * 400)])
def test_retry_after_is_kept_to_and_the_next_authority_is_asked(database, authority, status, pause):
    seen, headers = [], {"Retry-After": pause.replace("a date", formatdate(time.time() + 3600, usegmt=True))}
    with authorities.served(lambda request: (status, headers, b""), seen) as busy:
        for cause in ("asked for a pause", "left alone"):
            with pytest.raises(UnreachableError, match=cause):
                stamper(database, busy, interval=0).stamp(DIGEST)
        assert stamper(database, busy, authority.url).stamp(DIGEST).authority == authority.url
    assert len(seen) == 1


@pytest.mark.parametrize("pause", ["soon", "-5", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_a_retry_after_that_asks_for_no_pause_gets_none(database, outside, pause):
    answers = [lambda request: (503, {"Retry-After": pause}, b""), outside.respond]
    with authorities.served(lambda request: answers.pop(0)(request)) as url:
        assert stamper(database, url).stamp(DIGEST).authority == url


def test_an_authority_elsewhere_is_paced_after_a_failure_too(database, monkeypatch):
    seen = []
    with authorities.served(lambda request: (500, {}, b""), seen) as relay:
        monkeypatch.setenv("http_proxy", relay)
        monkeypatch.setenv("no_proxy", "")
        for _ in range(2):
            with pytest.raises(UnreachableError):
                stamper(database, "http://authority.invalid/").stamp(DIGEST)
    assert len(seen) == 1


@pytest.mark.extended
def test_short_runs_on_the_embedded_ledger_do_not_wait_and_ask_once(home, authority, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_TSA", authority.url)
    monkeypatch.setenv("FIRSTHAND_TSA_INTERVAL", "3600")
    TrustStore().add_root(authority.root)
    verdicts = []
    for name in ("first", "second"):
        with connect() as ledger:
            report = audit_within(600, ledger, audited.stored_run(ledger, name), None)
            verdicts.append(report and report.audit.verdict)
    assert (len(authority.asked), verdicts) == (1, ["corroborated", None])


@pytest.mark.extended
def test_one_request_covers_many_closings_and_an_audit_waits_for_it(
    cluster, authority, tmp_path, monkeypatch
):
    options = ("--tsa", authority.url, "--tsa-interval", 3, "--seal-interval", 0.1)
    served = Served(cluster, tmp_path / "home").start(*options).use(monkeypatch)
    try:
        TrustStore().add_root(authority.root)
        with connect() as ledger:
            runs = []
            for _ in range(12):
                with firsthand.open_run() as run:
                    runs.append(run.id)
            for run in (runs[-1], runs[1]):
                verification = load(run, ledger=ledger).verification
                assert (verification.gaps, verification.basis.stamp.independent) == ((), True)
            assert (len(authority.asked) < len(runs), served.count("unstamped")) == (True, 0)
            firsthand.open_run().close()
            assert check_ledger(ledger, TrustStore(), strict=True).gaps == ()
            with firsthand.open_run() as run:
                run.emit("note", "The heads of a run that goes on are stamped too.")
                before = len(authority.asked)
                wait_for(lambda: len(authority.asked) > before)
    finally:
        served.stop()
    assert min(later - earlier for earlier, later in pairwise(authority.asked)) >= 3
