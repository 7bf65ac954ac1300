"""An RFC 3161 token, and the checks on it that need no trusted root."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, ClassVar

from asn1crypto import cms, core, parser, tsp, x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.text import decode_text

MAX_TOKEN_BYTES = 1 << 18
MIN_RSA_BITS = 2048

_STRONG_HASHES: dict[str, hashes.HashAlgorithm] = {
    "sha224": hashes.SHA224(),
    "sha256": hashes.SHA256(),
    "sha384": hashes.SHA384(),
    "sha512": hashes.SHA512(),
    "sha3_256": hashes.SHA3_256(),
    "sha3_384": hashes.SHA3_384(),
    "sha3_512": hashes.SHA3_512(),
}
_SEQUENCE_TAG, _SET_TAG = 16, b"\x31"


class Response(core.Sequence):  # type: ignore[misc]
    """TimeStampResp. asn1crypto's own requires the token, which a refusal lacks."""

    _fields: ClassVar = [("status", tsp.PKIStatusInfo), ("token", cms.ContentInfo, {"optional": True})]


@contextmanager
def asn1_errors(what: str) -> Iterator[None]:
    """asn1crypto parses on access, and reports damage with whichever built-in error it meets."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        detail = str(error).partition("\n")[0][:120]
        raise FormatError(f"{what} is damaged, or is not in DER ({detail})") from None
    except UnsupportedAlgorithm as error:
        raise FormatError(f"{what} uses an algorithm that is not supported ({error})") from None


def unarmor(data: bytes) -> bytes:
    """The DER of a token that was saved as PEM or base64, or with a newline after it. Else `data` itself."""
    if len(data) > MAX_TOKEN_BYTES:
        return data
    try:
        if data.startswith(b"\x30"):
            end = parser.peek(data)
            return data if data[end:].strip() else data[:end]
        return base64.b64decode(re.sub(r"-----[A-Z0-9 ]+-----|\s", "", decode_text(data)), validate=True)
    except (ValueError, FormatError):
        return data


class Token:
    """A parsed response or bare token. Use it inside `asn1_errors`."""

    def __init__(self, data: bytes) -> None:
        content = _unwrap(data)
        signed = content["content"]
        if (
            content["content_type"].native != "signed_data"
            or signed["encap_content_info"]["content_type"].native != "tst_info"
        ):
            raise FormatError("this is a CMS message, but not an RFC 3161 time-stamp")
        if len(signed["signer_infos"]) != 1:
            raise VerificationError("a time-stamp must have exactly one signature")
        self._signer_info = signed["signer_infos"][0]
        # Taken before they are read, which would have asn1crypto fill in defaults and encode them anew.
        self._signed_attributes: bytes = self._signer_info["signed_attrs"].dump()
        self._content = bytes(signed["encap_content_info"]["content"])
        self.info = tsp.TSTInfo.load(self._content, strict=True)
        self.time: datetime = self.info["gen_time"].native
        self.hash_algorithm: str = self.info["message_imprint"]["hash_algorithm"]["algorithm"].native
        self.certificates: list[x509.Certificate] = [
            choice.chosen for choice in signed["certificates"] or [] if choice.name == "certificate"
        ]
        if self.info["version"].native != "v1" or not (isinstance(self.time, datetime) and self.time.tzinfo):
            raise FormatError("the time-stamp is not of version 1 with a time in UTC")
        if any(extension["critical"].native for extension in self.info["extensions"] or []):
            raise FormatError("the time-stamp has a critical extension that is not supported")

    def check_answers(self, digest: bytes, nonce: int | None) -> None:
        stamped = self.info["message_imprint"]["hashed_message"].native
        if stamped != digest:
            raise VerificationError(
                f"the time-stamp is for another digest ({self.hash_algorithm} {stamped[:64].hex()})"
            )
        # SHA-1 still resists second preimages, so an old imprint dates the data that its holder has.
        algorithm = hashes.SHA1() if self.hash_algorithm == "sha1" else _strong_hash(self.hash_algorithm)
        if len(digest) != algorithm.digest_size:
            raise VerificationError(f"the stamped digest has the wrong length for {self.hash_algorithm}")
        if nonce is not None and self.info["nonce"].native != nonce:
            raise VerificationError("the time-stamp does not carry the request's nonce")

    def check_signature(self, more_certificates: Iterable[x509.Certificate] = ()) -> x509.Certificate:
        """Returns the time-stamping certificate that signed. Whether to trust it is still open."""
        signer = self._find_signer([*self.certificates, *more_certificates])
        algorithm = _strong_hash(self._signer_info["digest_algorithm"]["algorithm"].native)
        content_type, digest = self._attribute("content_type"), self._attribute("message_digest")
        if content_type is None or content_type.native != "tst_info":
            raise VerificationError("the signature does not say that it covers a time-stamp")
        if digest is None or digest.native != hashlib.new(algorithm.name, self._content).digest():
            raise VerificationError("the time-stamp's content was changed after it was signed")
        try:
            _verify_signer_info(self._signer_info, self._signed_attributes, signer, algorithm)
        except InvalidSignature:
            raise VerificationError("the time-stamp's signature is wrong") from None
        _check_purpose(signer)
        self._check_authority_name(signer)
        return signer

    def _attribute(self, name: str) -> Any:
        attributes = self._signer_info["signed_attrs"] or []
        values = [value for found in attributes if found["type"].native == name for value in found["values"]]
        if len(values) > 1:
            raise VerificationError(f"the time-stamp's signature has more than one {name} attribute")
        return values[0] if values else None

    def _find_signer(self, candidates: list[x509.Certificate]) -> x509.Certificate:
        named = [c for c in candidates if _is_named_by(self._signer_info["sid"], c)]
        if not named:
            raise VerificationError(
                "the signer's certificate is neither in the time-stamp nor among the certificates given"
            )
        attributes = map(self._attribute, ("signing_certificate", "signing_certificate_v2"))
        # The first id is the signer's. Some authorities add ids of certificates that they do not send.
        bindings = [attribute["certs"][0] for attribute in attributes if attribute is not None]
        for certificate in named:
            if bindings and all(_is_bound_by(binding, certificate) for binding in bindings):
                return certificate
        raise VerificationError("the signature is not bound to the signer's certificate (ESS attribute)")

    def _check_authority_name(self, signer: x509.Certificate) -> None:
        name = self.info["tsa"]
        if isinstance(name, core.Void) or (
            name.name == "directory_name" and _is_same(name.chosen, signer.subject)
        ):
            return
        if not any(name.native == other.native for other in signer.subject_alt_name_value or []):
            raise VerificationError("the time-stamp names an authority other than its signer")


def _unwrap(data: bytes) -> cms.ContentInfo:
    if len(data) > MAX_TOKEN_BYTES:
        raise FormatError(f"a time-stamp may have at most {MAX_TOKEN_BYTES} bytes")
    if not data.startswith(b"\x30"):
        raise FormatError("this is not an RFC 3161 response or token")
    first = core.Sequence.load(data, strict=True)[0]
    if isinstance(first, core.Integer):
        raise FormatError("this looks like a time-stamp request; give the authority's response")
    if first.tag != _SEQUENCE_TAG:
        return cms.ContentInfo.load(data)
    response = Response.load(data)
    status = response["status"].native
    if status["status"] not in ("granted", "granted_with_mods"):
        reasons = [
            status["status"],
            *sorted(status["fail_info"] or [], key=str),
            *(status["status_string"] or []),
        ]
        raise VerificationError(f"the authority gave no time-stamp: {', '.join(map(str, reasons))[:300]}")
    return response["token"]


def _strong_hash(name: str) -> hashes.HashAlgorithm:
    if name in ("md2", "md5", "sha1"):
        raise VerificationError(f"the time-stamp relies on {name}, which can be forged")
    if name not in _STRONG_HASHES:
        raise UnsupportedAlgorithm(name)
    return _STRONG_HASHES[name]


def _is_same(name: x509.Name, other: x509.Name) -> bool:
    """Equal bytes spare the slow preparation of both names' strings."""
    return bool(name.dump() == other.dump() or name == other)


def _is_named_by(identifier: cms.SignerIdentifier, certificate: x509.Certificate) -> bool:
    if identifier.name == "subject_key_identifier":
        return bool(identifier.native == certificate.key_identifier)
    serial, issuer = identifier.chosen["serial_number"].native, identifier.chosen["issuer"]
    return bool(serial == certificate.serial_number and _is_same(issuer, certificate.issuer))


def _is_bound_by(binding: Any, certificate: x509.Certificate) -> bool:
    name = binding["hash_algorithm"]["algorithm"].native if isinstance(binding, tsp.ESSCertIDv2) else "sha1"
    if binding["cert_hash"].native != hashlib.new(name, certificate.dump()).digest():
        return False
    issued = binding["issuer_serial"]
    return isinstance(issued, core.Void) or (
        issued["serial_number"].native == certificate.serial_number
        and any(
            n.name == "directory_name" and _is_same(n.chosen, certificate.issuer) for n in issued["issuer"]
        )
    )


def _verify_signer_info(
    info: cms.SignerInfo, attributes: bytes, signer: x509.Certificate, digest: hashes.HashAlgorithm
) -> None:
    # What was signed is the attributes as they were sent, under a SET's tag.
    message = _SET_TAG + attributes[1:]
    signature, scheme = info["signature"].native, info["signature_algorithm"]
    key = serialization.load_der_public_key(signer.public_key.dump())
    if isinstance(key, rsa.RSAPublicKey) and key.key_size < MIN_RSA_BITS:
        raise VerificationError(f"the authority's RSA key has only {key.key_size} bits")
    match key, scheme.signature_algo:
        case rsa.RSAPublicKey() as public, "rsassa_pkcs1v15":
            public.verify(signature, message, padding.PKCS1v15(), digest)
        case rsa.RSAPublicKey() as public, "rsassa_pss":
            chosen = scheme["parameters"].native
            mask = padding.MGF1(_strong_hash(chosen["mask_gen_algorithm"]["parameters"]["algorithm"]))
            pss = padding.PSS(mask, chosen["salt_length"])
            public.verify(signature, message, pss, _strong_hash(chosen["hash_algorithm"]["algorithm"]))
        case ec.EllipticCurvePublicKey() as public, "ecdsa":
            public.verify(signature, message, ec.ECDSA(digest))
        case ed25519.Ed25519PublicKey() as public, "ed25519":
            public.verify(signature, message)
        case _:
            raise UnsupportedAlgorithm(
                f"{scheme.signature_algo} with a key of type {signer.public_key.algorithm}"
            )


def _check_purpose(signer: x509.Certificate) -> None:
    """RFC 3161 section 2.3: time-stamping is the key's one purpose, in a critical extension."""
    purposes, usage = signer.extended_key_usage_value, signer.key_usage_value
    if purposes is None or purposes.native != ["time_stamping"]:
        raise VerificationError(
            "the signer's certificate is not for time-stamping alone (extended key usage)"
        )
    if "extended_key_usage" not in signer.critical_extensions:
        raise VerificationError("the signer's extended key usage is not marked critical")
    if usage is not None and not usage.native & {"digital_signature", "non_repudiation"}:
        raise VerificationError("the signer's certificate does not allow signatures (key usage)")
