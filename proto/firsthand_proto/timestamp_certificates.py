"""Certificate files, and the RFC 5280 path from a time-stamp's signer to a root that the verifier chose."""

from collections import Counter
from collections.abc import Coroutine
from datetime import datetime, timedelta
from typing import TypeVar

from asn1crypto import cms, core, parser, pem, x509

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.text import decode_text
from firsthand_proto.timestamp_token import asn1_errors

MAX_FILE_BYTES = 1 << 23
# A path search takes time exponential in these.
MAX_INTERMEDIATES = 10
MAX_WITH_ONE_SUBJECT = 2

_Result = TypeVar("_Result")


def read_certificates(data: bytes) -> list[x509.Certificate]:
    """Reads PEM or DER: one certificate, several, or a PKCS #7 bundle."""
    if len(data) > MAX_FILE_BYTES:
        raise FormatError(f"a certificate file may have at most {MAX_FILE_BYTES} bytes")
    with asn1_errors("the certificate file"):
        blocks = _split_der(data) if data[:1] == b"\x30" and data[1:2] >= b"\x80" else _split_pem(data)
        certificates = [certificate for block in blocks for certificate in _certificates_in(block)]
        subjects = [certificate.subject.hashable for certificate in certificates]  # parses, so finds damage
        if not any(subjects):
            raise FormatError("the certificate file holds no certificate; give one in PEM or DER")
    return certificates


def find_trusted_path(
    signer: x509.Certificate, sent: list[x509.Certificate], trusted: list[x509.Certificate], moment: datetime
) -> list[x509.Certificate]:
    """From a trusted certificate down to `signer`, as it held at `moment`. `sent` are merely candidates."""
    # Imported late: stamping a checkpoint needs this module's siblings, and no path.
    from pyhanko_certvalidator import CertificateValidator, ValidationContext, errors

    when = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    if not _is_valid_at(signer, moment):
        raise VerificationError(f"the signer's certificate was not valid at the time-stamp's time, {when}")
    if any(signer.dump() == certificate.dump() for certificate in trusted):
        return [signer]
    roots = [root for root in trusted if _may_issue(root) and _is_valid_at(root, moment)]
    context = ValidationContext(
        trust_roots=roots,
        other_certs=_intermediates(sent),
        moment=moment,
        time_tolerance=timedelta(0),
        allow_fetching=False,
    )
    try:
        path = _finish(CertificateValidator(signer, validation_context=context).async_validate_path())
    except (errors.PathError, errors.ValidationError) as error:
        raise VerificationError(
            f"the signer does not chain to a trusted root that was valid at {when}: {error}"
        ) from None
    return list(path.iter_certs(include_root=True))


def _split_der(data: bytes) -> list[bytes]:
    blocks, start = [], 0
    while rest := data[start:].lstrip():
        blocks.append(rest[: parser.peek(rest)])
        start = len(data) - len(rest) + len(blocks[-1])
    return blocks


def _split_pem(data: bytes) -> list[bytes]:
    lines = "\n".join(line.strip() for line in decode_text(data, "replace").splitlines()).encode(
        errors="replace"
    )
    # `cat` of files that lack a last newline, or that start with a byte-order mark, glues markers on.
    lines = lines.replace(b"-----BEGIN ", b"\n-----BEGIN ")
    if not pem.detect(lines):
        return []
    kinds = ("CERTIFICATE", "X509 CERTIFICATE", "PKCS7")
    return [block for kind, _, block in pem.unarmor(lines, multiple=True) if kind in kinds]


def _certificates_in(block: bytes) -> list[x509.Certificate]:
    if isinstance(core.Sequence.load(block)[0], core.ObjectIdentifier):
        choices = cms.ContentInfo.load(block)["content"]["certificates"]
        return [choice.chosen for choice in choices if choice.name == "certificate"]
    return [x509.Certificate.load(block)]


def _is_valid_at(certificate: x509.Certificate, moment: datetime) -> bool:
    return bool(certificate.not_valid_before <= moment.replace(microsecond=0) <= certificate.not_valid_after)


def _may_issue(certificate: x509.Certificate) -> bool:
    """Chain files often hold the signer too. That pins it, and must not make it an issuer."""
    usage = certificate.key_usage_value
    is_old_root = certificate["tbs_certificate"]["version"].native == "v1" and certificate.self_issued
    return bool(is_old_root or (certificate.ca and (usage is None or "key_cert_sign" in usage.native)))


def _intermediates(sent: list[x509.Certificate]) -> list[x509.Certificate]:
    distinct = list({c.dump(): c for c in sent if c.ca and c.self_signed == "no"}.values())
    subjects = Counter(certificate.subject.hashable for certificate in distinct)
    if len(distinct) > MAX_INTERMEDIATES or max(subjects.values(), default=0) > MAX_WITH_ONE_SUBJECT:
        raise FormatError(
            f"a time-stamp may carry {MAX_INTERMEDIATES} intermediate certificates, "
            f"{MAX_WITH_ONE_SUBJECT} with one subject"
        )
    return distinct


def _finish(coroutine: Coroutine[object, None, _Result]) -> _Result:
    """Runs a coroutine that has nothing to wait for, whether or not the caller is in an event loop."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: _Result = finished.value
        return result
    coroutine.close()
    raise RuntimeError("path validation tried to wait for I/O")
