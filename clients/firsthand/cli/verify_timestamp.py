"""`firsthand verify-timestamp`"""

import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import click

from firsthand.cli.output import Exit, one_line, say, say_json
from firsthand_proto.errors import FormatError, VerificationError


def _hex(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """Takes hex as tools print it: either case, `0x` or `sha256:` in front, colons or spaces within."""
    if value is None:
        return None
    digits = re.sub(r"^(0x|sha[\d_-]+:)|[\s:]", "", value.strip().lower())
    if not re.fullmatch("[0-9a-f]+", digits) or (parameter.name == "digest" and len(digits) % 2):
        raise click.BadParameter("give it in hexadecimal, as sha256sum or openssl prints it")
    return digits


@click.command("verify-timestamp")
@click.argument("token", type=click.File("rb"))
@click.option("--digest", required=True, metavar="HEX", callback=_hex, help="The digest that was stamped.")
@click.option(
    "--ca",
    "ca_files",
    required=True,
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Root certificates that you trust, PEM or DER. May be repeated.",
)
@click.option("--nonce", metavar="HEX", callback=_hex, help="The request's nonce, if you kept it.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    token: BinaryIO, digest: str, ca_files: tuple[Path, ...], nonce: str | None, as_json: bool
) -> None:
    """Check any authority's RFC 3161 time-stamp, offline.

    TOKEN is a response (.tsr) or a bare token, in DER, PEM or base64; `-` is standard input.
    Certificates are judged at the time in the token, so it outlives them.

    \b
    Example:
      firsthand verify-timestamp report.tsr --ca root.pem \\
          --digest "$(sha256sum report.pdf | cut -d' ' -f1)"

    Exits 0 if the time-stamp holds, 1 if it does not, and 2 if a file cannot be read.
    """
    from firsthand_proto.timestamp import verify_timestamp
    from firsthand_proto.timestamp_token import MAX_TOKEN_BYTES, unarmor

    roots = [_read_roots(file) for file in ca_files]
    try:
        der = unarmor(token.read(MAX_TOKEN_BYTES + 1))
        stamp = verify_timestamp(der, bytes.fromhex(digest), roots, int(nonce, 16) if nonce else None)
    except FormatError as error:
        raise FormatError(f"{token.name}: {error}") from None
    except VerificationError as error:
        if as_json:
            say_json({"version": 1, "valid": False, "reason": str(error)})
        else:
            say(f"Not valid: {one_line(str(error))}", colour="red")
        sys.exit(Exit.FINDINGS)
    if as_json:
        numbers = {
            "serial": f"{stamp.serial:x}",
            "nonce": None if stamp.nonce is None else f"{stamp.nonce:x}",
        }
        say_json({"version": 1, "valid": True, **asdict(stamp), **numbers, "time": stamp.time.isoformat()})
        return
    say(f"Valid: this {stamp.hash_algorithm} digest existed at {stamp.time.isoformat()}", colour="green")
    say(f"  signer  {one_line(stamp.authority)}")
    say(f"  root    {one_line(stamp.root)}")
    say(f"  Not checked: revocation{'' if nonce else ', and the nonce (none was given)'}.")
    if not stamp.independent:
        say("  This is Firsthand's local authority. It is not independent of the ledger's operator.")


def _read_roots(file: Path) -> bytes:
    from firsthand_proto.timestamp_certificates import MAX_FILE_BYTES, read_certificates

    with file.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    try:
        read_certificates(data)
    except FormatError as error:
        raise FormatError(f"{file}: {error}") from None
    return data
