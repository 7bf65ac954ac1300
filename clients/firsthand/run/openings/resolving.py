"""From wishes to the hosts, ports and sockets that they stand for."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from firsthand.home import Home
from firsthand.run.hosts import AllowedHost
from firsthand.run.openings.asking import Asker
from firsthand.run.openings.endpoints import LOOPBACK_NAMES, Endpoint
from firsthand.run.openings.git import Remotes, find_remotes
from firsthand.run.openings.wishes import Group, Wishes
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.openings import Opener, Opening, Way


@dataclass
class Resolved:
    """The openings of one run, and what was asked for in vain."""

    openings: list[Opening] = field(default_factory=list)
    remotes: Remotes = field(default_factory=Remotes)
    remarks: list[str] = field(default_factory=list)

    def targets(self, way: Way) -> list[str]:
        """Each once."""
        return list(dict.fromkeys(each.target for each in self.openings if each.way is way))

    def __add__(self, other: "Resolved") -> "Resolved":
        remotes = other.remotes if other.remotes.uses_ssh else self.remotes
        return Resolved(self.openings + other.openings, remotes, self.remarks + other.remarks)


def resolve(wishes: Wishes, by: Opener, folder: Path, environ: Mapping[str, str], home: Home) -> Resolved:
    """For the project in `folder`, from which relative paths count too."""
    for host in wishes.hosts:
        AllowedHost.parse(host)
    resolved = Resolved()
    sockets = [_socket(folder / os.path.expanduser(path), home) for path in wishes.sockets]
    resolved.remarks += [f"there is no socket at {path} now" for path in sockets if not os.path.exists(path)]
    named = {
        Way.HOST: wishes.hosts,
        Way.PORT: wishes.ports,
        Way.SOCKET: sockets,
        Way.PUBLISHED: wishes.published,
    }
    resolved.openings += [Opening(way, str(each), by) for way, targets in named.items() for each in targets]
    for group in dict.fromkeys(wishes.groups):
        found = _members(group, resolved, Asker(folder, environ, home.private_paths()), home)
        resolved.openings += [Opening(way, target, by, group.value) for way, target in found]
        if not found:
            resolved.remarks.append(f"nothing is opened for {group}: {_WHY_NONE[group]}")
    return resolved


_WHY_NONE = {
    Group.PACKAGES: "no package manager names a registry",
    Group.GIT: "git names no remote here that is reached over HTTP or ssh",
    Group.SSH_AGENT: "SSH_AUTH_SOCK names no socket",
}


def _members(group: Group, resolved: Resolved, asker: Asker, home: Home) -> list[tuple[Way, str]]:
    if group is Group.SSH_AGENT:
        agent = Path(asker.environ.get("SSH_AUTH_SOCK", ""))
        return [(Way.SOCKET, _socket(asker.folder / agent, home))] if agent.is_socket() else []
    if group is Group.GIT:
        resolved.remotes = find_remotes(asker)
        return ways_to(resolved.remotes.endpoints)
    from firsthand.run.openings.mirrors import configured_mirrors
    from firsthand.run.openings.registries import usual_registries

    return ways_to([*configured_mirrors(asker), *usual_registries(asker, home.root / "registries.json")])


def ways_to(endpoints: Iterable[Endpoint]) -> list[tuple[Way, str]]:
    """Programs pass the proxy by on their way to loopback, so a server there needs its port opened too."""
    ways = []
    for endpoint in endpoints:
        ways.append((Way.HOST, str(endpoint)))
        if endpoint.host in LOOPBACK_NAMES:
            ways.append((Way.PORT, str(endpoint.port)))
    return list(dict.fromkeys(ways))


def _socket(path: Path, home: Home) -> str:
    real = Path(os.path.realpath(path))
    if any(map(real.is_relative_to, home.private_paths())):
        raise FirsthandError(f"{path} is one of Firsthand's own, which a harness must not reach")
    if real.exists() and not real.is_socket():  # a folder would open every socket in it
        raise FirsthandError(f"{path} is not a Unix socket")
    return os.path.abspath(path)
