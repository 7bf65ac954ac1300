"""Explains a failed connection. gRPC reports only the last address that it tried, often one that nobody listens on."""

import os
import socket
import ssl

_SECONDS = 1
_UNKNOWN_ISSUER = {2, 18, 19, 20, 21}  # OpenSSL's codes for a chain that leads to no trusted root


def tls_trouble(address: str, uses_tls: bool) -> str | None:
    """What a TLS handshake with the ledger's address shows to be wrong, if anything."""
    if address.startswith("unix:"):
        return None
    host, _, port = address.rpartition(":")
    host, roots = host.strip("[]"), os.environ.get("FIRSTHAND_TLS_CA")
    try:
        context = ssl.create_default_context(cafile=roots or None)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # gRPC is not strict
        context.set_alpn_protocols(["h2"])
        with socket.create_connection((host, int(port)), _SECONDS) as connection:
            context.wrap_socket(connection, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        if error.verify_code not in _UNKNOWN_ISSUER:
            return f"its TLS certificate was refused: {error.verify_message}"
        if roots:
            return f"its TLS certificate was not issued by the CA in {roots}, which FIRSTHAND_TLS_CA names"
        return "the CA of its TLS certificate is missing on this host: set FIRSTHAND_TLS_CA to that CA's PEM file"
    except (OSError, ValueError, OverflowError):
        return None
    return None if uses_tls else "it expects TLS: write its address as grpcs://HOST:PORT"
