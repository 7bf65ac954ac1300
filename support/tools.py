"""Outside programs and files that tests use."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[1]
CORPUS = Path(os.environ.get("FIRSTHAND_TEST_CORPUS") or PROJECT.parent / "shared" / "data")
TOOLS = Path(os.environ.get("FIRSTHAND_TEST_TOOLS") or Path.home() / ".cache" / "firsthand-tests")
FIRSTHAND = str(Path(sys.executable).with_name("firsthand"))


def missing(what):
    """Skips the test, except in CI, where a skip would hide that nothing was checked."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def require(program):
    """The path of a program, from PATH or from its own environment under TOOLS."""
    return shutil.which(program) or shutil.which(program, path=TOOLS / program / "bin") or missing(program)


def certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    pem, key = folder / f"{name}.pem", folder / f"{name}.key"
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
    names = ["-subj", f"/CN={name}", "-keyout", key, "-out", pem]
    subprocess.run([require("openssl"), *new.split(), *names], check=True, capture_output=True)
    return pem, key


def loopback_only(argv):
    """Wraps a command in a network namespace that has only loopback. Its servers must start in there too."""
    inside = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"]
    if os.geteuid() == 0:
        return ["unshare", "--net", *inside, *map(str, argv)]
    as_before = ["unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]
    return ["unshare", "--map-root-user", "--net", *inside, *as_before, *map(str, argv)]


def wait_for(condition, seconds=60):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value
