"""The usual package registries, as the package managers on this machine have them built in.

No list is kept here, so none can go out of date. Each answer is kept until its program changes.
"""

import json
import mmap
import os
import re
import sys
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from firsthand.run.openings.asking import Asker
from firsthand.run.openings.endpoints import Endpoint
from firsthand.run.openings.mirrors import endpoints_in
from firsthand_ledger.files import write_private

_Finder = Callable[[Asker, str], list[Endpoint]]

# An environment without pip still has the copy that `ensurepip` would install.
_PIP_DEFAULTS = """
import glob, os, sys, sysconfig
bundled = os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
for folder in filter(None, (bundled, sysconfig.get_config_var("WHEEL_PKG_DIR"))):
    sys.path += glob.glob(os.path.join(folder, "pip-*.whl"))
from pip._internal.models.index import PyPI as index
print(index.simple_url, "https://" + index.file_storage_domain)
"""
_WITHOUT_NPMRC = {
    "npm_config_userconfig": "/dev/shm/user",
    "npm_config_globalconfig": "/dev/shm/global",
    "npm_config_cache": "/dev/shm/cache",
    "npm_config_update_notifier": "false",
}
_MAVEN_DEFAULTS = "org/apache/maven/model/pom-4.0.0.xml"


def usual_registries(asker: Asker, kept_in: Path) -> list[Endpoint]:
    """`kept_in` is a file that the sandbox hides."""
    programs = {name: path for name in _FINDERS if (path := asker.find(name))}
    stamps = {name: _stamp(path) for name, path in programs.items()}
    kept = _read(kept_in)
    if unknown := [name for name in programs if stamps[name] not in kept]:
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(lambda name: _FINDERS[name](asker, name), unknown))
        # A program that gave no answer is asked again next time.
        if learned := {stamps[name]: found for name, found in zip(unknown, answers, strict=True) if found}:
            kept |= learned
            write_private(kept_in, json.dumps(kept).encode())
    return [endpoint for stamp in stamps.values() for endpoint in kept.get(stamp, ())]


def _stamp(path: str) -> str:
    status = os.stat(path)
    return f"{path} {os.path.realpath(path)} {status.st_size} {status.st_mtime_ns}"


def _read(path: Path) -> dict[str, list[Endpoint]]:
    try:
        return {
            stamp: [Endpoint(*each) for each in found]
            for stamp, found in json.loads(path.read_bytes()).items()
        }
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _pip(asker: Asker, name: str) -> list[Endpoint]:
    return endpoints_in(asker.ask(name, "-I", "-c", _PIP_DEFAULTS))


def _npm(asker: Asker, name: str) -> list[Endpoint]:
    return endpoints_in(asker.ask(name, "config", "get", "registry", variables=_WITHOUT_NPMRC))


def _yarn(asker: Asker, name: str) -> list[Endpoint]:
    """The setting was renamed in Yarn 2."""
    return _npm(asker, name) or endpoints_in(asker.ask(name, "config", "get", "npmRegistryServer"))


def _go(asker: Asker, name: str) -> list[Endpoint]:
    printed = asker.ask(name, "env", "GOPROXY", "GOSUMDB", variables={"GOENV": "off", "GOTOOLCHAIN": "local"})
    proxies, _, checksums = (printed or "").partition("\n")
    return endpoints_in(f"{proxies} https://{checksums}")


def _cargo(asker: Asker, name: str) -> list[Endpoint]:
    """cargo has no way to print its index's address. Crates come from another host of that domain."""
    path = (asker.ask("rustup", "which", name) or asker.find(name) or "").strip()
    with suppress(OSError, ValueError), open(path, "rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program:
            domains = set(re.findall(rb"sparse\+https://\w+\.(\w+\.\w+)/", program))
        if len(domains) == 1:
            return [Endpoint(f"*.{domains.pop().decode()}", 443)]
    return []


def _conda(asker: Asker, name: str) -> list[Endpoint]:
    showing = ["--show"] if name == "conda" else ["list", "--all", "--no-rc"]
    arguments = ["config", *showing, "channel_alias", "default_channels"]
    printed = asker.ask(name, *arguments, variables={"HOME": "/dev/shm"}) or ""
    # conda prints an address in parts.
    return endpoints_in(re.sub(r"\blocation: ", "https://", printed))


def _maven(asker: Asker, name: str) -> list[Endpoint]:
    installation = Path(os.path.realpath(asker.find(name) or name)).parent.parent
    for library in installation.glob("lib/maven-model-builder*.jar"):
        with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(library) as archive:
            defaults = archive.read(_MAVEN_DEFAULTS).decode(errors="replace")
            return endpoints_in(" ".join(re.findall(r"<url>(.*?)</url>", defaults)))
    return []


def _gem(asker: Asker, name: str) -> list[Endpoint]:
    """The index is on a host of its own, under the registry's."""
    sources = endpoints_in(asker.ask(name, "-e", "puts Gem.default_sources"))
    return [*sources, *(Endpoint(f"*.{host}", port) for host, port in sources)]


# uv, Poetry and pipx use pip's registry, and Bun uses npm's.
_FINDERS: dict[str, _Finder] = {
    sys.executable: _pip,
    "python3": _pip,
    "npm": _npm,
    "pnpm": _npm,
    "yarn": _yarn,
    "go": _go,
    "cargo": _cargo,
    "conda": _conda,
    "mamba": _conda,
    "micromamba": _conda,
    "mvn": _maven,
    "ruby": _gem,
}
