"""The openings of a run that is going on: records them, adds to them, and tells a refused program what to do."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from firsthand.run.hosts import WEB_PORTS, AllowedHost
from firsthand.run.late_proxy import LateProxy
from firsthand.run.openings import clients
from firsthand.run.openings.askers import Askers
from firsthand.run.openings.endpoints import Endpoint, is_plain_host
from firsthand.run.openings.resolving import Resolved, ways_to
from firsthand.run.sandbox.bridge import Bridge, listen_outside
from firsthand.sdk.chain import ChainWriter
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.openings import Note, Opener, Opening, Use, Way, as_event

Published = Mapping[int, list[socket.socket]]


class Gate:
    """Make it before the proxy, which needs `refuse`, and then `attach` the proxy."""

    def __init__(
        self,
        chain: ChainWriter,
        resolved: Resolved,
        published: Published,
        askers: Askers,
    ) -> None:
        self._chain, self._resolved, self._published = chain, resolved, published
        self._askers = askers
        self._told: set[tuple[int, str]] = set()
        self.refused: list[str] = []  # as `firsthand allow` takes them
        self.refused_to_harness: list[str] = []

    def attach(self, proxy: LateProxy, port: int) -> Bridge:
        """Records the openings, and returns what carries the sandbox's connections."""
        self._proxy, self.proxy_port = proxy, port
        for opening in self._resolved.openings:
            self.note(opening)
        ports = [port, *map(int, self._resolved.targets(Way.PORT))]
        self._bridge = Bridge({each: each for each in ports}, self._published)
        return self._bridge

    def note(self, note: Note) -> None:
        """Records it in the proxy's chain."""
        self._chain.append(*as_event(note))

    @property
    def endpoints(self) -> list[Endpoint]:
        """The opened hosts that were named exactly, and with a port."""
        hosts = map(AllowedHost.parse, self._resolved.targets(Way.HOST))
        return [Endpoint(each.host, *each.ports) for each in hosts if _is_one_endpoint(each)]

    async def allow(self, text: str) -> None:
        """Opens a host in mid-run, once that is on record."""
        host = AllowedHost.parse(text)
        ways = ways_to([Endpoint(host.host, *host.ports)]) if _is_one_endpoint(host) else [(Way.HOST, text)]
        openings = [Opening(way, target, Opener.ALLOW) for way, target in ways]
        for opening in openings:
            self.note(opening)
        await self._chain.aflush()
        self._resolved.openings += openings
        (await self._proxy.serving()).allow(text)
        self.refused = [name for name in self.refused if not _covers(host, AllowedHost.parse(name))]
        for port in (int(target) for way, target in ways if way is Way.PORT):
            await self._bridge.add_port(port)

    async def refuse(self, host: str, port: int, source_port: int) -> str:
        """Says what to type, on the standard error of the program that asked. Returns that for the answer."""
        if not is_plain_host(host):  # the harness chose it, and the user's shell would obey it
            return "the sandbox refused that address"
        name = host if port in WEB_PORTS and ":" not in host else str(Endpoint(host, port))
        pid = await self._process_at(source_port)
        if await asyncio.to_thread(self._askers.is_a_harness, pid, host):
            _add_once(self.refused_to_harness, name)
            return f"the sandbox refused the harness's own connection to {name}"
        advice = (
            f"the sandbox refused {name}. The user can open it now, in another terminal, with: "
            f"firsthand allow {name} (for the next run: --allow-host {name}, --allow packages or --allow git)"
        )
        _add_once(self.refused, name)
        if pid and (pid, name) not in self._told:
            self._told.add((pid, name))
            await asyncio.to_thread(clients.write_to_stderr, pid, f"firsthand: {advice}")
        return advice

    async def _process_at(self, source_port: int) -> int | None:
        inside = self._bridge.client_port(source_port)
        return await asyncio.to_thread(clients.process_connected, inside, self.proxy_port) if inside else None

    def note_uses(self) -> None:
        """Records how often each port was connected to."""
        for way in (Way.PORT, Way.PUBLISHED):
            for target in self._resolved.targets(way):
                self.note(Use(way, target, self._bridge.carried[int(target)]))


@contextmanager
def publishing(resolved: Resolved, tell: Callable[[str], None]) -> Iterator[Published]:
    """Takes the ports to publish before there is a run. Only a typed one has to be free."""
    if both := set(resolved.targets(Way.PORT)) & set(resolved.targets(Way.PUBLISHED)):
        raise FirsthandError(f"port {min(both)} cannot both be published and lead out of the sandbox")
    published: dict[int, list[socket.socket]] = {}
    with ExitStack() as stack:
        for opening in [each for each in resolved.openings if each.way is Way.PUBLISHED]:
            port = int(opening.target)
            try:
                if port not in published:
                    published[port] = [stack.enter_context(each) for each in listen_outside(port)]
            except OSError as error:
                problem = f"cannot publish port {port}: {os.strerror(error.errno or 0)}"
                if opening.by is Opener.OPTION:
                    raise FirsthandError(problem) from error
                if opening.by is Opener.SETTINGS:
                    tell(problem)
                resolved.openings.remove(opening)
        yield published


def _add_once(names: list[str], name: str) -> None:
    if name not in names:
        names.append(name)


def _is_one_endpoint(host: AllowedHost) -> bool:
    return len(host.ports) == 1 and is_plain_host(host.host)


def _covers(opened: AllowedHost, refused: AllowedHost) -> bool:
    return any(opened.covers(refused.host, port) for port in refused.ports)
