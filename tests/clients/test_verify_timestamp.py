import base64
import hashlib
import json
import ssl
import subprocess

import pytest
from click.testing import CliRunner

from firsthand.cli.verify_timestamp import command
from firsthand_ledger.tsa import LocalAuthority
from firsthand_proto.timestamp_token import Response
from support.tools import FIRSTHAND

DIGEST = hashlib.sha256(b"report").digest()


@pytest.fixture
def files(tmp_path):
    authority = LocalAuthority(tmp_path / "tsa")
    (tmp_path / "token").write_bytes(authority.stamp(DIGEST, 0xABC))
    (tmp_path / "ca").write_bytes(authority.root_pem)
    (tmp_path / "other").write_bytes(LocalAuthority(tmp_path / "other-tsa").root_pem)
    return tmp_path


def check(files, *options):
    arguments = [f"{files}/token", "--digest", DIGEST.hex(), "--ca", f"{files}/ca", *options]
    return CliRunner().invoke(command, arguments)


def test_the_verdict_in_words_and_as_json(files):
    assert "not independent of the ledger's operator" in check(files).stdout
    valid = json.loads(check(files, "--json", "--nonce", "0xABC", "--digest", DIGEST.hex(":").upper()).stdout)
    assert (valid["valid"], valid["nonce"], valid["independent"]) == (True, "abc", False)
    refused = check(files, "--json", "--nonce", "abd")
    assert (refused.exit_code, json.loads(refused.stdout)["valid"]) == (1, False)


@pytest.mark.parametrize(
    ("name", "resave"),
    [
        ("token", lambda data: Response.load(data)["token"].dump()),
        ("token", base64.encodebytes),
        ("token", lambda data: data + b"\r\n"),
        ("ca", lambda data: ssl.PEM_cert_to_DER_cert(data.decode()) * 2 + b"\n"),
        ("token", lambda data: b"-----BEGIN PKCS7-----\r\n%s-----END PKCS7-----" % base64.encodebytes(data)),
        ("ca", lambda data: ssl.PEM_cert_to_DER_cert(data.decode())),
        ("ca", lambda data: data.decode().replace("\n", "\r\n").encode("utf-16")),
        ("ca", lambda data: ("0: Zertifikat für uns\n\n" + data.decode().strip() * 2).encode("utf-8-sig")),
    ],
)
def test_files_as_people_save_them(files, name, resave):
    (files / name).write_bytes(resave((files / name).read_bytes()))
    assert check(files).exit_code == 0


@pytest.mark.parametrize(
    ("token", "ca", "code"), [("token", "other", 1), ("ca", "ca", 2), ("token", "token", 2)]
)
def test_untrusted_and_unreadable_exit_differently(files, token, ca, code):
    argv = [FIRSTHAND, "verify-timestamp", token, "--digest", DIGEST.hex(), "--ca", ca]
    result = subprocess.run(argv, cwd=files, capture_output=True, text=True)
    assert result.returncode == code and "internal error" not in result.stderr
