"""The certificate authorities that the user trusts."""

import os
import re
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path

import certifi

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text

# A harness would have trusted what these name, had it connected by itself.
HARNESS_VARIABLES = (
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
)
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_MAX_BYTES = 8 << 20
_CERTIFICATE = re.compile(r"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----([A-Za-z\d+/=\s]+)-----END \1-----")


def named_files(environ: Mapping[str, str]) -> dict[str, str]:
    """The files of authorities that the user's variables name, each with one of its variables."""
    return {environ[name]: name for name in HARNESS_VARIABLES if os.path.isfile(environ.get(name, ""))}


def system_file() -> str:
    """The machine's own roots, or Mozilla's where it keeps them in no one file."""
    candidates = (*_SYSTEM_BUNDLES, ssl.get_default_verify_paths().openssl_cafile)
    return next(filter(os.path.isfile, candidates), None) or certifi.where()


def certificates_in(file: str | Path) -> Iterator[str]:
    """Each certificate as PEM, and nothing else: such a file may also hold a private key."""
    try:
        with open(file, "rb") as opened:
            text = decode_text(opened.read(_MAX_BYTES), "replace")
    except OSError:
        return  # nor could the harness read it
    for label, lines in _CERTIFICATE.findall(text):
        yield "\n".join([f"-----BEGIN {label}-----", *lines.split(), f"-----END {label}-----\n"])


def outward_context(environ: Mapping[str, str]) -> ssl.SSLContext | None:
    """Trusts the system's roots and the user's. None if the user names none."""
    files = named_files(environ)
    if not files:
        return None
    context = ssl.create_default_context()
    for file, name in files.items():
        try:
            context.load_verify_locations(cadata="".join(certificates_in(file)))
        except (ssl.SSLError, ValueError) as error:
            raise no_certificate(name, file) from error
    return context


def no_certificate(name: str, file: str) -> FormatError:
    """The error for a variable that names some other kind of file."""
    return FormatError(f"{name} names {file}, which holds no PEM certificate")
