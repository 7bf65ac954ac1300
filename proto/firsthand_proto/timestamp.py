"""Verification of RFC 3161 time-stamps. No I/O, and no clock: a token is judged at its own time.

Revocation is not checked, since a verifier that is offline cannot learn of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from asn1crypto import x509

from firsthand_proto.errors import FormatError
from firsthand_proto.timestamp_certificates import find_trusted_path, read_certificates
from firsthand_proto.timestamp_token import Token, asn1_errors

LOCAL_AUTHORITY_MARK = "Firsthand local authority (not independent)"


@dataclass(frozen=True)
class Timestamp:
    """What a verified token attests: the digest existed at `time`."""

    time: datetime
    authority: str
    root: str
    hash_algorithm: str
    serial: int
    policy: str
    nonce: int | None
    independent: bool  # False for the bundled authority, whose key the ledger's operator holds.


def verify_timestamp(
    token: bytes, digest: bytes, roots: bytes | Iterable[bytes], nonce: int | None = None
) -> Timestamp:
    """Checks imprint, nonce, signature, ESS binding, key purpose, and the chain to one of `roots`.

    `token` is a DER response or bare token. Each of `roots` is a certificate file's content, PEM or
    DER. Raises FormatError for what cannot be read, and VerificationError for what does not hold.
    """
    return TimestampVerifier(roots).verify(token, digest, nonce)


class TimestampVerifier:
    """For many tokens, on one thread. Each certificate is parsed once, and each path found once."""

    def __init__(self, roots: bytes | Iterable[bytes]) -> None:
        files = [roots] if isinstance(roots, bytes) else roots
        self._trusted = [certificate for file in files for certificate in read_certificates(file)]
        self._certificates: dict[bytes, x509.Certificate] = {}
        self._paths: dict[tuple[bytes, ...], list[x509.Certificate]] = {}

    def verify(self, token: bytes, digest: bytes, nonce: int | None = None) -> Timestamp:
        """As `verify_timestamp`."""
        if not self._trusted:
            raise FormatError("no root certificate was given to check the time-stamp against")
        with asn1_errors("the time-stamp"):
            parsed = self.parse(token)
            parsed.check_answers(digest, nonce)
            signer = parsed.check_signature(self._trusted)
            root = self._root_of(signer, parsed)
            return Timestamp(
                time=parsed.time,
                authority=signer.subject.human_friendly,
                root=root.subject.human_friendly,
                hash_algorithm=parsed.hash_algorithm,
                serial=parsed.info["serial_number"].native,
                policy=parsed.info["policy"].dotted,
                nonce=parsed.info["nonce"].native,
                independent=not (is_local_authority(signer) or is_local_authority(root)),
            )

    def parse(self, token: bytes) -> Token:
        """Checks nothing. Use it inside `asn1_errors`."""
        parsed = Token(token)
        parsed.certificates = [
            self._certificates.setdefault(sent.dump(), sent) for sent in parsed.certificates
        ]
        return parsed

    def _root_of(self, signer: x509.Certificate, token: Token) -> x509.Certificate:
        """Of all that makes a path valid, only its certificates' dates depend on the token's time."""
        certificates = tuple(certificate.dump() for certificate in (signer, *token.certificates))
        path = self._paths.get(certificates)
        if path is None or not all(
            each.not_valid_before < token.time < each.not_valid_after for each in path
        ):
            path = find_trusted_path(signer, token.certificates, self._trusted, token.time)
            self._paths[certificates] = path
        return path[0]


def is_local_authority(certificate: x509.Certificate) -> bool:
    return bool(certificate.subject.native.get("organization_name") == LOCAL_AUTHORITY_MARK)
