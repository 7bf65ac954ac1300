"""The local authority's certificates and tokens."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from asn1crypto import cms, core, pem, tsp, x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from firsthand_proto.errors import FormatError
from firsthand_proto.timestamp import LOCAL_AUTHORITY_MARK
from firsthand_proto.timestamp_token import Response, asn1_errors

# An OID under the UUID arc (X.667), which needs no registration.
POLICY = "2.25.201358476120938471655203948817263540391"

_DIGEST_BYTES = {"sha256": 32, "sha384": 48, "sha512": 64}


@dataclass(frozen=True)
class Signer:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    root: x509.Certificate

    @classmethod
    def load(cls, file: Path) -> "Signer":
        try:
            key, certificate, root = (block for _, _, block in pem.unarmor(file.read_bytes(), multiple=True))
            private = serialization.load_der_private_key(key, None)
            if not isinstance(private, ec.EllipticCurvePrivateKey):
                raise ValueError
            return cls(private, x509.Certificate.load(certificate), x509.Certificate.load(root))
        except ValueError:
            raise FormatError(f"{file} is damaged; restore it from a backup") from None

    def root_pem(self) -> bytes:
        return bytes(pem.armor("CERTIFICATE", self.root.dump()))

    def respond(self, request: bytes) -> bytes:
        try:
            with asn1_errors("the request"):
                asked = tsp.TimeStampReq.load(request, strict=True).native
        except FormatError:
            return _refusal("bad_data_format")
        imprint = asked["message_imprint"]
        algorithm, digest = imprint["hash_algorithm"]["algorithm"], imprint["hashed_message"]
        if _DIGEST_BYTES.get(algorithm) != len(digest):
            return _refusal("bad_alg")
        if asked["req_policy"] not in (None, POLICY):
            return _refusal("unaccepted_policy")
        if asked["extensions"]:
            return _refusal("unaccepted_extensions")
        return self.grant(algorithm, digest, asked["nonce"], with_certificate=asked["cert_req"])

    def grant(self, algorithm: str, digest: bytes, nonce: int | None, *, with_certificate: bool) -> bytes:
        info = tsp.TSTInfo(
            {
                "version": "v1",
                "policy": POLICY,
                "message_imprint": {"hash_algorithm": {"algorithm": algorithm}, "hashed_message": digest},
                "serial_number": secrets.randbits(127),
                "gen_time": datetime.now(UTC),
                "nonce": nonce,
            }
        ).dump()
        signed = {
            "version": "v3",
            "digest_algorithms": [{"algorithm": "sha256"}],
            "encap_content_info": {"content_type": "tst_info", "content": core.ParsableOctetString(info)},
            "certificates": [self.certificate] if with_certificate else None,
            "signer_infos": [self._sign(info)],
        }
        token = {"content_type": "signed_data", "content": signed}
        return bytes(Response({"status": {"status": "granted"}, "token": token}).dump())

    def _sign(self, info: bytes) -> dict[str, object]:
        binding = {"certs": [{"cert_hash": hashlib.sha256(self.certificate.dump()).digest()}]}
        attributes = cms.CMSAttributes(
            [
                {"type": "content_type", "values": ["tst_info"]},
                {"type": "message_digest", "values": [hashlib.sha256(info).digest()]},
                {"type": "signing_certificate_v2", "values": [binding]},
            ]
        )
        issued = {"issuer": self.certificate.issuer, "serial_number": self.certificate.serial_number}
        return {
            "version": "v1",
            "sid": {"issuer_and_serial_number": issued},
            "digest_algorithm": {"algorithm": "sha256"},
            "signed_attrs": attributes,
            "signature_algorithm": {"algorithm": "sha256_ecdsa"},
            "signature": self.key.sign(attributes.dump(), ec.ECDSA(hashes.SHA256())),
        }


def new_identity() -> bytes:
    """PEM: the signing key, its certificate and the root. The root's key is used once and dropped."""
    from cryptography import x509 as building
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

    root_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    label = secrets.token_hex(6)

    def name(role: str) -> building.Name:
        parts = {NameOID.ORGANIZATION_NAME: LOCAL_AUTHORITY_MARK, NameOID.COMMON_NAME: f"{role} {label}"}
        return building.Name([building.NameAttribute(oid, value) for oid, value in parts.items()])

    def issue(role: str, public: ec.EllipticCurvePublicKey, *critical: building.ExtensionType) -> bytes:
        # Valid at any time: a wrong clock on the first day must not spoil later tokens.
        start, end = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
        serial = building.random_serial_number()
        builder = building.CertificateBuilder(name("Root"), name(role), public, serial, start, end)
        for extension in critical:
            builder = builder.add_extension(extension, critical=True)
        builder = builder.add_extension(building.SubjectKeyIdentifier.from_public_key(public), False)
        issuer = building.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key())
        certificate = builder.add_extension(issuer, False).sign(root_key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    def usage(*, issues: bool) -> building.KeyUsage:
        return building.KeyUsage(not issues, False, False, False, False, issues, False, False, False)

    stamping = building.ExtendedKeyUsage([ExtendedKeyUsageOID.TIME_STAMPING])
    return (
        key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        + issue(
            "Signer", key.public_key(), building.BasicConstraints(False, None), usage(issues=False), stamping
        )
        + issue("Root", root_key.public_key(), building.BasicConstraints(True, 0), usage(issues=True))
    )


def _refusal(reason: str) -> bytes:
    return bytes(Response({"status": {"status": "rejection", "fail_info": {reason}}}).dump())
