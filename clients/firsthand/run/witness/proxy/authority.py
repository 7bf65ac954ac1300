"""The certificate authority of one run. It can vouch only for the witnessed hosts, and no key of its is stored."""

import ipaddress
import os
import secrets
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_BEFORE = timedelta(days=1)  # for a clock that steps back
_AFTER = timedelta(days=90)
_EVERY_ADDRESS = ("0.0.0.0/0", "::/0")


class RunAuthority:
    """Signs a certificate for each witnessed host when a client first asks for it."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(NameOID.COMMON_NAME, f"Firsthand run {secrets.token_hex(8)}")
        self._contexts: dict[str, ssl.SSLContext] = {}
        constraints = x509.NameConstraints(
            permitted_subtrees=[x509.DNSName(host) for host in sorted(set(hosts))],
            # A kind of name that the constraints do not mention would be unconstrained.
            excluded_subtrees=[x509.IPAddress(ipaddress.ip_network(every)) for every in _EVERY_ADDRESS],
        )
        certificate = (
            self._unsigned(self._name, self._key, is_authority=True)
            .add_extension(constraints, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.pem = certificate.public_bytes(Encoding.PEM)

    def context_for(self, host: str) -> ssl.SSLContext:
        """What a server needs to speak TLS as `host`."""
        if host not in self._contexts:
            self._contexts[host] = self._new_context(host)
        return self._contexts[host]

    def _new_context(self, host: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            self._unsigned(_name(NameOID.ORGANIZATION_NAME, "Firsthand"), key, is_authority=False)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with (
            _as_file(certificate.public_bytes(Encoding.PEM)) as certificate_file,
            _as_file(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())) as key_file,
        ):
            context.load_cert_chain(certificate_file, key_file)
        return context

    def _unsigned(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_authority: bool
    ) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _BEFORE)
            .not_valid_after(now + _AFTER)
            .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
            .add_extension(_key_usage(is_authority), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        )


def _name(kind: x509.ObjectIdentifier, text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(kind, text)])


def _key_usage(is_authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """Python's ssl module loads a key only from a path. A pipe has one, and is never on a disk."""
    reading, writing = os.pipe()
    try:
        with open(writing, "wb") as pipe:
            pipe.write(data)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
