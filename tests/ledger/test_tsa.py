import hashlib
import subprocess
import sys
import threading

import pytest
from asn1crypto import tsp

from firsthand_ledger.tsa import LocalAuthority, Stamper
from firsthand_proto.errors import FormatError, UnreachableError, VerificationError
from firsthand_proto.timestamp import verify_timestamp
from support.authorities import OpensslAuthority, openssl, served

DIGEST = hashlib.sha256(b"a checkpoint").digest()


@pytest.fixture
def local(tmp_path):
    return LocalAuthority(tmp_path / "tsa")


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return OpensslAuthority(tmp_path_factory.mktemp("openssl"))


def test_a_local_token_says_that_it_is_not_independent(local):
    stamp = Stamper([], local).stamp(DIGEST)
    assert (stamp.authority, stamp.independent) == ("local", False)
    assert not verify_timestamp(stamp.response, DIGEST, local.root_pem, stamp.nonce).independent
    with served(local.respond) as url:
        assert not Stamper([url]).stamp(DIGEST).independent


def test_openssl_accepts_our_tokens(local, tmp_path):
    (tmp_path / "root.pem").write_bytes(local.root_pem)
    (tmp_path / "sealed.tsr").write_bytes(Stamper([], local).stamp(DIGEST).response)
    openssl(tmp_path, "ts -query -sha512 -cert -data root.pem -out asked.tsq")
    (tmp_path / "asked.tsr").write_bytes(local.respond((tmp_path / "asked.tsq").read_bytes()))
    for what in (f"-in sealed.tsr -digest {DIGEST.hex()}", "-in asked.tsr -queryfile asked.tsq"):
        assert b"Verification: OK" in openssl(tmp_path, f"ts -verify -CAfile root.pem {what}")


def test_requests_that_cannot_be_served_get_a_refusal(local, tmp_path):
    requests = {
        "bad_data_format": b"junk",
        "bad_alg": openssl(tmp_path, "ts -query -sha1", b"x"),
        "unaccepted_policy": openssl(tmp_path, "ts -query -sha256 -tspolicy 1.2.3", b"x"),
    }
    for reason, request in requests.items():
        with pytest.raises(VerificationError, match=reason):
            verify_timestamp(local.respond(request), DIGEST, local.root_pem)


def test_processes_that_race_to_create_the_authority_share_one(local, tmp_path):
    script = (
        "import sys, firsthand_ledger.tsa.signer, cryptography.x509; print(flush=True); input();"
        "print(firsthand_ledger.tsa.LocalAuthority(sys.argv[1]).root_pem.decode(), end='')"
    )
    argv = [sys.executable, "-c", script, tmp_path / "tsa"]
    racers = [
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(4)
    ]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
    assert {racer.communicate()[0] for racer in racers} == {local.root_pem}
    assert (tmp_path / "tsa/authority.pem").stat().st_mode & 0o077 == 0


def altered(request, **fields):
    parsed = tsp.TimeStampReq.load(request)
    for name, value in fields.items():
        parsed[name] = value
    return parsed.dump(force=True)


OTHER_IMPRINT = {"hash_algorithm": {"algorithm": "sha256"}, "hashed_message": bytes(32)}
FAULTS = {
    "nonce": lambda respond, request: respond(altered(request, nonce=1)),
    "another digest": lambda respond, request: respond(altered(request, message_imprint=OTHER_IMPRINT)),
    "signature is wrong": lambda respond, request: respond(request)[:-4] + bytes(4),
    "damaged": lambda respond, request: respond(request)[:-40],
    "gave no time-stamp": lambda respond, request: respond(b""),
    "not an RFC 3161": lambda respond, request: b"<html>Sign in to this network</html>",
    "HTTP 503": lambda respond, request: (503, {}, b"busy"),
    "more than": lambda respond, request: bytes(1 << 20),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reply_is_refused_and_the_next_authority_is_asked(fault, local, outside):
    with (
        served(lambda request: FAULTS[fault](local.respond, request)) as bad,
        served(outside.respond) as good,
    ):
        with pytest.raises(UnreachableError, match=fault):
            Stamper([bad], local, attempts=1).stamp(DIGEST)
        stamp = Stamper([bad, good], local).stamp(DIGEST)
    assert (stamp.authority, stamp.independent) == (good, True)
    assert verify_timestamp(stamp.response, DIGEST, outside.root_pem, stamp.nonce).independent


def test_a_passing_failure_is_retried(local):
    answers = [lambda request: (500, {}, b""), local.respond]
    with served(lambda request: answers.pop(0)(request)) as url:
        assert Stamper([url]).stamp(DIGEST).authority == url


def test_a_stalled_authority_is_waited_for_once(local):
    released, seen = threading.Event(), []
    with served(lambda request: released.wait() and b"", seen) as stalled:
        with pytest.raises(UnreachableError, match="did not answer within"):
            Stamper([stalled], local, timeout=0.2).stamp(DIGEST)
        released.set()
    assert len(seen) <= 1


def test_the_authority_that_answered_is_asked_first_next_time(local):
    seen = []
    with served(lambda request: (500, {}, b""), seen) as down, served(local.respond) as up:
        stamper = Stamper([down, up])
        assert [stamper.stamp(DIGEST).authority for _ in range(3)] == [up] * 3
    assert len(seen) == 1


def test_a_redirect_is_not_followed(local):
    seen = []
    with (
        served(local.respond, seen) as unnamed,
        served(lambda request: (307, {"Location": unnamed}, b"")) as url,
        pytest.raises(UnreachableError, match="redirect"),
    ):
        Stamper([url], attempts=1).stamp(DIGEST)
    assert seen == []


def test_with_roots_a_token_from_anyone_else_is_refused(local, outside):
    with served(local.respond) as url, pytest.raises(UnreachableError, match="trusted root"):
        Stamper([url], roots=[outside.root_pem], attempts=1).stamp(DIGEST)


def test_credentials_are_sent_and_never_kept(local):
    seen = []
    with served(local.respond, seen) as url:
        assert Stamper([url.replace("//", "//me:p%40ss@") + "?key=secret"]).stamp(DIGEST).authority == url
    assert (seen[0][0], seen[0][1]["Authorization"]) == ("/?key=secret", "Basic bWU6cEBzcw==")


@pytest.mark.parametrize("url", ["tsa.example", "file:///tsa", "http://", "http://tsa.example:port/"])
def test_what_is_no_url_is_refused_at_once(url):
    with pytest.raises(FormatError, match="not a URL"):
        Stamper([url])
