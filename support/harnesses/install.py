"""Installs each harness, at the version that was tried, in an environment of its own under TOOLS."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.tools import TOOLS

FROM_PYPI = {
    "mini-swe-agent": "mini-swe-agent==2.4.6",
    "aider": "aider-chat==0.86.2",
    "openhands": "openhands==1.16.0",
}
_PLATFORM = f"{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
# The package, and where its program lies under node_modules when install scripts are not run.
FROM_NPM = {
    "codex": ("@openai/codex@0.177.3", "@openai/codex/bin/codex.js"),
    "claude-code": ("@anthropic-ai/claude-code@2.1.358", f"@anthropic-ai/claude-code-{_PLATFORM}/claude"),
    "gemini-cli": ("@google/gemini-cli@0.72.0", ".bin/gemini"),
    "opencode": ("opencode-ai@1.19.5", f"opencode-{_PLATFORM}/bin/opencode"),
    "cline": ("cline@3.0.76", "cline/bin/cline"),
}
PROGRAMS = {
    "mini-swe-agent": "mini",
    "claude-code": "claude",
    "gemini-cli": "gemini",
    "swe-agent": "sweagent",
} | {name: name for name in ("aider", "openhands", "codex", "opencode", "cline", "opendev")}
NODE = TOOLS / "node"
_UV = [sys.executable, "-m", "uv"] if Path(sys.executable).with_name("uv").exists() else ["uv"]


def program(name, version=None):
    """Where the harness's command is, once it is installed."""
    return _folder(name, version) / "bin" / PROGRAMS[name]


def is_installed(name, version=None):
    if name not in FROM_PYPI | FROM_NPM:
        return program(name).exists()
    stamp = _folder(name, version) / "installed"
    return stamp.exists() and stamp.read_text() == _package(name, version)


def install(name, version=None):
    """`version` names another release of a harness from npm."""
    folder = _folder(name, version)
    with _locked(folder.name):
        if is_installed(name, version):
            return
        shutil.rmtree(folder, ignore_errors=True)
        if name in FROM_PYPI:
            _from_pypi(name, folder)
        else:
            _from_npm(name, version, folder)
        (folder / "installed").write_text(_package(name, version))


def _folder(name, version):
    return TOOLS / (f"{name}-{version}" if version else name)


def _package(name, version):
    tried = FROM_PYPI.get(name) or FROM_NPM[name][0]
    return f"{tried.rpartition('@')[0]}@{version}" if version else tried


def environment(folder, *packages, python=sys.executable):
    """Makes a virtual environment with these packages from PyPI, and returns its interpreter."""
    _call(*_UV, "venv", "--quiet", "--clear", "--python", python, folder)
    # Compiled now, because a sandboxed harness cannot keep its bytecode and would compile at every start.
    install = ["pip", "install", "--quiet", "--native-tls", "--compile-bytecode"]
    _call(*_UV, *install, "--python", folder / "bin" / "python", *packages)
    return folder / "bin" / "python"


def installed_once(name, needs):
    """A folder with all that a requirements.txt or a package.json names."""
    folder = TOOLS / name
    with _locked(name):
        stamp = folder / "installed"
        if stamp.exists() and stamp.read_text() == needs.read_text():
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        if needs.name == "package.json":
            folder.mkdir()
            shutil.copy(needs, folder)
            _call("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund")
        else:
            environment(folder, "--requirements", needs)
        stamp.write_text(needs.read_text())
    return folder


def _from_pypi(name, folder):
    environment(
        folder, FROM_PYPI[name], python=sys.executable if name == "mini-swe-agent" else _python_3_12()
    )


def _from_npm(name, version, folder):
    package, entry = _package(name, version), FROM_NPM[name][1]
    (folder / "bin").mkdir(parents=True)
    _call(
        "npm",
        "install",
        "--prefix",
        folder,
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--loglevel=error",
        package,
    )
    target = folder / "node_modules" / entry
    target.chmod(0o755)
    program(name, version).symlink_to(target)
    if name in ("gemini-cli", "cline") and _node_version() < 22:
        from_conda_forge(NODE, "nodejs=22")


def _python_3_12():
    in_pyenv = sorted(Path.home().glob(".pyenv/versions/3.12*/bin/python"))
    found = subprocess.run([*_UV, "python", "find", "--system", "3.12"], capture_output=True, text=True)
    known = in_pyenv[-1] if in_pyenv else found.stdout.strip()
    return known or from_conda_forge(TOOLS / "python3.12", "python=3.12") / "python"


def _node_version():
    return int(subprocess.check_output(["node", "--version"], text=True).lstrip("v").split(".")[0])


def from_conda_forge(folder, *packages):
    """Installs packages unless that was done before, and returns the folder of their programs."""
    with _locked(folder.name):
        if not (folder / "bin").is_dir():
            _call(
                "micromamba", "create", "--quiet", "--yes", "--prefix", folder, "-c", "conda-forge", *packages
            )
    return folder / "bin"


@contextmanager
def _locked(name):
    TOOLS.mkdir(parents=True, exist_ok=True)
    with open(TOOLS / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _call(*argv):
    subprocess.run(list(map(os.fspath, argv)), check=True, stdin=subprocess.DEVNULL)
