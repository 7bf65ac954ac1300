"""Each check of a token, shown failing on a token that is wrong in that one way."""

import csv
import hashlib
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from asn1crypto import cms, core, tsp
from asn1crypto import x509 as asn1_x509
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID as Purpose
from hypothesis import given, settings
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.timestamp import TimestampVerifier, verify_timestamp
from support.authorities import OpensslAuthority, openssl
from support.tools import CORPUS

DIGEST = hashlib.sha256(b"hello").digest()
TIME = datetime(2015, 6, 1, tzinfo=UTC)
STAMPING = (x509.ExtendedKeyUsage([Purpose.TIME_STAMPING]), True)
CA = (x509.BasicConstraints(True, None), True)
RSA_KEY = rsa.generate_private_key(65537, 2048)


class Party:
    """A key and its certificate, which by default was valid at TIME and has long since expired."""

    def __init__(self, name, issuer, *extensions, key=None, years=(2014, 2016), serial=7):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name, issuer = x509.Name.from_rfc4514_string(f"CN={name}"), issuer or self
        start, end = (datetime(year, 1, 1, tzinfo=UTC) for year in years)
        builder = x509.CertificateBuilder(issuer.name, self.name, self.key.public_key(), serial, start, end)
        for extension in extensions:
            builder = builder.add_extension(*extension)
        self.der = builder.sign(issuer.key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)
        self.certificate = asn1_x509.Certificate.load(self.der)


ROOT = Party("root", None, CA)
MIDDLE = Party("middle", ROOT, CA)
SIGNER = Party("signer", MIDDLE, STAMPING)


def sign(key, message, digest, pss):
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return {"algorithm": "ed25519"}, key.sign(message)
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return {"algorithm": f"{digest.name}_ecdsa"}, key.sign(message, ec.ECDSA(digest))
    if not pss:
        return {"algorithm": "rsassa_pkcs1v15"}, key.sign(message, padding.PKCS1v15(), digest)
    named = {"algorithm": digest.name}
    mask = {"algorithm": "mgf1", "parameters": named}
    parameters = {"hash_algorithm": named, "mask_gen_algorithm": mask, "salt_length": 24}
    signature = key.sign(message, padding.PSS(padding.MGF1(digest), 24), digest)
    return {"algorithm": "rsassa_pss", "parameters": parameters}, signature


def token(signer=SIGNER, chain=(MIDDLE,), *, key=None, digest=None, pss=False, info=(), attributes=()):
    digest = digest or hashes.SHA256()
    imprint = {"hash_algorithm": {"algorithm": "sha256"}, "hashed_message": DIGEST}
    fields = {"version": "v1", "policy": "1.2.3", "message_imprint": imprint, "serial_number": 1, "nonce": 5}
    content = tsp.TSTInfo({**fields, "gen_time": TIME, **dict(info)}).dump()
    values = {
        "content_type": "tst_info",
        "message_digest": hashlib.new(digest.name, content).digest(),
        "signing_certificate_v2": {"certs": [{"cert_hash": signer.certificate.sha256}]},
        **dict(attributes),
    }
    signed = cms.CMSAttributes([{"type": name, "values": [value]} for name, value in values.items() if value])
    scheme, signature = sign(key or signer.key, signed.dump(), digest, pss)
    signer_info = {
        "version": "v1",
        "sid": {"issuer_and_serial_number": {"issuer": signer.certificate.issuer, "serial_number": 7}},
        "digest_algorithm": {"algorithm": digest.name},
        "signed_attrs": signed,
        "signature_algorithm": scheme,
        "signature": signature,
    }
    sent = [party.der for party in (*chain, signer)]
    data = {
        "version": "v3",
        "digest_algorithms": [{"algorithm": digest.name}],
        "encap_content_info": {"content_type": "tst_info", "content": core.ParsableOctetString(content)},
        "certificates": [asn1_x509.Certificate.load(der) for der in sent],
        "signer_infos": [signer_info],
    }
    whole = cms.ContentInfo({"content_type": "signed_data", "content": data}).dump()
    # DER sorts the set. Real authorities do not, so put the issuers first and the signer last.
    assert b"".join(sorted(sent)) in whole
    return whole.replace(b"".join(sorted(sent)), b"".join(sent))


def signer_with(*extensions, **options):
    return Party("signer", MIDDLE, *extensions, **options)


def under(middle, *more):
    return token(Party("signer", middle, STAMPING), [middle, *more])


GOOD = {
    "ecdsa, with the issuers listed before the signer": token(chain=[ROOT, MIDDLE]),
    "rsa": token(signer_with(STAMPING, key=RSA_KEY), digest=hashes.SHA512()),
    "pss": token(signer_with(STAMPING, key=RSA_KEY), pss=True),
    "ed25519": token(signer_with(STAMPING, key=ed25519.Ed25519PrivateKey.generate()), digest=hashes.SHA512()),
    "ids of certificates that were not sent": token(
        attributes={
            "signing_certificate_v2": None,
            "signing_certificate": {
                "certs": [{"cert_hash": SIGNER.certificate.sha1}, {"cert_hash": bytes(20)}]
            },
        }
    ),
}
NO_SUB_CA = Party("strict", ROOT, (x509.BasicConstraints(True, 0), True))
ENCIPHER_ONLY = (x509.KeyUsage(False, False, True, False, False, False, False, False, False), True)
UNKNOWN = (x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\x05\x00"), True)
BAD = [
    ("nonce", token(info={"nonce": 6})),
    ("nonce", token(info={"nonce": None})),
    ("changed after", token().replace(b"20150601", b"20150531")),
    ("signature is wrong", token(key=ROOT.key)),
    ("signature is wrong", token(signer_with(STAMPING, key=RSA_KEY), pss=True)[:-4] + bytes(4)),
    ("signature is wrong", token(signer_with(STAMPING, key=RSA_KEY))[:-4] + bytes(4)),
    ("covers a time-stamp", token(attributes={"content_type": "data"})),
    ("ESS", token(attributes={"signing_certificate_v2": None})),
    (
        "ESS",
        token(attributes={"signing_certificate_v2": {"certs": [{"cert_hash": ROOT.certificate.sha256}]}}),
    ),
    ("sha1", token(digest=hashes.SHA1())),
    ("1024 bits", token(signer_with(STAMPING, key=rsa.generate_private_key(65537, 1024)))),
    ("extended key usage", token(signer_with())),
    ("extended key usage", token(signer_with((x509.ExtendedKeyUsage([Purpose.SERVER_AUTH]), True)))),
    (
        "alone",
        token(signer_with((x509.ExtendedKeyUsage([Purpose.TIME_STAMPING, Purpose.SERVER_AUTH]), True))),
    ),
    ("critical", token(signer_with((STAMPING[0], False)))),
    ("allow signatures", token(signer_with(STAMPING, ENCIPHER_ONLY))),
    ("other than its signer", token(info={"tsa": {"directory_name": ROOT.certificate.subject}})),
    ("not valid at", token(signer_with(STAMPING, years=(2014, 2015)))),
    ("not valid at", token(signer_with(STAMPING, years=(2016, 2099)))),
    ("chain", token(chain=[])),
    ("chain", token(signer_with(STAMPING, UNKNOWN))),
    ("chain", under(Party("middle", ROOT, CA, years=(2014, 2015)))),
    ("chain", under(Party("middle", ROOT))),
    ("chain", under(Party("middle", NO_SUB_CA, CA), NO_SUB_CA)),
    ("chain", under(Party("root", None, CA))),
    ("chain", token(Party("signer", None, STAMPING), [])),
]


@pytest.mark.parametrize("name", GOOD)
def test_a_sound_token_holds_after_its_certificates_expired(name):
    stamp = verify_timestamp(GOOD[name], DIGEST, ROOT.der, nonce=5)
    assert (stamp.time, stamp.authority, stamp.root) == (TIME, "Common Name: signer", "Common Name: root")
    assert stamp.independent
    with pytest.raises(VerificationError, match="another digest"):
        verify_timestamp(GOOD[name], bytes(32), ROOT.der)


@pytest.mark.parametrize(("reason", "bad"), BAD, ids=[reason for reason, _ in BAD])
def test_each_check_can_fail(reason, bad):
    with pytest.raises(VerificationError, match=reason):
        verify_timestamp(bad, DIGEST, ROOT.der, nonce=5)


def test_a_root_counts_only_while_valid_and_only_if_it_may_issue():
    for root in (Party("root", None, CA, years=(2010, 2015)), Party("pinned signer", ROOT, STAMPING)):
        with pytest.raises(VerificationError, match="chain"):
            verify_timestamp(token(Party("signer", root, STAMPING), []), DIGEST, root.der)


def test_a_maze_of_intermediates_is_refused():
    first, second = Party("a", None, CA), Party("b", None, CA)
    maze = [Party(name, issuer, CA) for name, issuer in [("a", second), ("b", first)] * 15]
    with pytest.raises(FormatError, match="intermediate"):
        verify_timestamp(under(*maze), DIGEST, ROOT.der)


async def test_it_works_inside_an_event_loop():
    assert verify_timestamp(token(), DIGEST, [ROOT.der]).time == TIME


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_changes_nothing_attested(place, flip, truncate):
    sound = GOOD["pss"]
    damaged = bytearray(sound)
    damaged[place % len(sound)] ^= flip
    expected = verify_timestamp(sound, DIGEST, ROOT.der)
    with suppress(FormatError, VerificationError):
        assert (
            verify_timestamp(bytes(damaged[: place % len(sound) if truncate else None]), DIGEST, ROOT.der)
            == expected
        )


@pytest.mark.parametrize(("key", "ess"), [("ec", "sha256"), ("rsa", "sha1")])
def test_we_accept_openssl_replies(tmp_path, key, ess):
    authority = OpensslAuthority(tmp_path, key, ess)
    reply = authority.respond(openssl(tmp_path, f"ts -query -sha256 -cert -digest {DIGEST.hex()}"))
    assert verify_timestamp(reply, DIGEST, authority.root_pem).authority == "Common Name: signer"


@pytest.mark.corpus
def test_public_tokens_get_openssls_verdict_at_their_own_time():
    folder = CORPUS / "public/rfc3161"
    rows = list(csv.reader((folder / "EXPECTED.tsv").read_text().splitlines()[1:], delimiter="\t"))
    assert len(rows) == 12
    for file, _, time, _, imprint, _, ca, _, verdict, _ in rows:
        data, digest = (folder / file).read_bytes(), bytes.fromhex(imprint.strip("-"))
        roots = ROOT.der if ca == "-" else (folder / ca).read_bytes()
        if verdict == "OK":
            assert f"{verify_timestamp(data, digest, roots).time:%Y-%m-%dT%H:%M:%SZ}" == time
        wrong = [(bytes(len(digest)), roots), (digest, ROOT.der)] if verdict == "OK" else [(digest, roots)]
        for arguments in wrong:
            with pytest.raises(VerificationError):
                verify_timestamp(data, *arguments)


def test_a_path_that_held_for_one_token_does_not_vouch_for_another():
    middle = Party("middle", ROOT, CA, years=(2014, 2015))
    signer = Party("signer", middle, STAMPING)
    in_time = {"gen_time": datetime(2014, 6, 1, tzinfo=UTC)}
    verifier = TimestampVerifier(ROOT.der)
    for _ in range(2):
        assert "root" in verifier.verify(token(signer, [middle], info=in_time), DIGEST).root
    after_the_issuer_expired = token(signer, [middle])
    without_the_issuer = token(signer, [], info=in_time)
    of_a_namesake = token(Party("signer", Party("middle", None, CA), STAMPING), [middle], info=in_time)
    by_another_key = token(signer, [middle], info=in_time, key=ROOT.key)
    for false in (after_the_issuer_expired, without_the_issuer, of_a_namesake, by_another_key):
        with pytest.raises(VerificationError):
            verifier.verify(false, DIGEST)
