"""Where this repository's remotes are. git and ssh say so themselves, with their rewriting and aliases."""

import os
import re
import shlex
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from firsthand.run.openings.asking import Asker
from firsthand.run.openings.endpoints import Endpoint, is_plain_host
from firsthand.run.sandbox.places import ssh_folder

_REMOTE = re.compile(r"^\S+\t(.+) \((?:fetch|push)\)", re.MULTILINE)
_SCP_LIKE = re.compile(r"(?:[^/@]+@)?(\[[^/\]]+\]|[^/:@]+):(?!//|:)")
_SSH_SCHEMES = ("ssh", "git+ssh", "ssh+git")
_MOST_REMOTES = 64
_MOST_JUMPS = 4


@dataclass
class Remotes:
    """Their endpoints, and what git's ssh command needs in order to get there."""

    endpoints: list[Endpoint] = field(default_factory=list)
    ssh_command: str = "ssh"
    uses_ssh: bool = False
    shares_connections: bool = False  # through a socket in ~/.ssh, which is read-only
    skips_system_settings: bool = False  # with -F, so that it would not learn of the proxy


def find_remotes(asker: Asker) -> Remotes:
    """Those of the repository that the asker's folder is in. Submodules are not: a clone chooses them."""
    variables = {name: value for name, value in asker.environ.items() if name.startswith("GIT_")}

    def git(*arguments: str) -> str:
        return asker.ask("git", *arguments, variables=variables, in_project=True) or ""

    remotes = Remotes()
    urls = list(dict.fromkeys(_REMOTE.findall(git("remote", "--verbose"))))[:_MOST_REMOTES]
    remotes.endpoints += filter(None, map(Endpoint.of_url, urls))
    if destinations := list(dict.fromkeys(filter(None, map(ssh_destination, urls)))):
        configured = variables.get("GIT_SSH_COMMAND") or git("config", "core.sshCommand").strip()
        remotes.ssh_command, remotes.uses_ssh = configured or "ssh", True
        for host, port in destinations:
            _follow(asker, remotes, host, port)
    return remotes


def ssh_destination(url: str) -> tuple[str, int | None] | None:
    """The host or alias, and the port if one is written. None if git would not use ssh."""
    if scp_like := _SCP_LIKE.match(url):
        host, port = scp_like[1].strip("[]"), None
    else:
        try:
            parts = urlsplit(url)
            # `hostname` is in lower case, and ssh's aliases are not.
            host, port = re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]).strip("[]"), parts.port
        except ValueError:
            return None
        if parts.scheme not in _SSH_SCHEMES:
            return None
    return (host, port) if is_plain_host(host.lower()) else None


def _follow(asker: Asker, remotes: Remotes, host: str, port: int | None) -> None:
    """Adds where ssh would connect: to the first jump host, if there is one."""
    options = _ssh_options(remotes.ssh_command)
    settings = _ssh_settings(asker, options, host, port)
    remotes.shares_connections |= "controlpath" in settings
    has_own_way = "proxycommand" in settings or "proxyjump" in settings
    remotes.skips_system_settings |= any(word.startswith("-F") for word in options) and not has_own_way
    for _ in range(_MOST_JUMPS):
        jump = ssh_destination("ssh://" + settings.get("proxyjump", "").partition(",")[0])
        if jump is None:
            break
        host, port = jump
        settings = _ssh_settings(asker, [], host, port)
    name = settings.get("hostname", host).lower()
    if is_plain_host(name) and settings.get("port", "22").isdecimal():
        remotes.endpoints.append(Endpoint(name, int(settings.get("port") or port or 22)))


def _ssh_options(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        return []
    is_ssh = bool(words) and os.path.basename(words[0]) == "ssh"
    return [os.path.expanduser(word) for word in words[1:]] if is_ssh else []


def _ssh_settings(asker: Asker, options: list[str], host: str, port: int | None) -> dict[str, str]:
    # In a user namespace the system's files seem to be nobody's, and ssh refuses to include those.
    own = ssh_folder() / "config"
    only_own = ["-F", str(own) if os.path.isfile(own) else os.devnull]
    chosen_port = ["-p", str(port)] if port else []
    printed = asker.ask("ssh", "-G", *only_own, *options, *chosen_port, "--", host, in_project=True)
    pairs = (line.partition(" ") for line in (printed or "").splitlines())
    return {name: value for name, _, value in pairs}
