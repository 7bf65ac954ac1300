"""The proxy of one run, and the way that leads a harness to it."""

import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

from firsthand.run.launch.bundle import write_bundle
from firsthand.run.launch.hosts import witnessed_hosts
from firsthand.run.launch.network import open_variables, sandbox_variables
from firsthand.run.launch.plan import Plan
from firsthand.run.local_secrets import local_secrets
from firsthand.run.witness.environment import Turns
from firsthand.run.witness.follower import Traffic
from firsthand.run.witness.output.witness import OutputWitness
from firsthand.run.witness.proxy.authority import RunAuthority
from firsthand.sdk.opened import OpenRun
from firsthand_proto.events import Standing
from firsthand_reconciler.secrets.sightings import SightingWriter

if TYPE_CHECKING:
    from firsthand.run.witness.proxy.recording import Hearer
    from firsthand.run.witness.proxy.server import Proxy
    from firsthand.run.witness.proxy.tunnels import Adviser


class Entrance:
    """All that a harness needs in order to start. Its connections wait here until the proxy serves them."""

    def __init__(self, plan: Plan, *, sandboxed: bool) -> None:
        self._plan, self._sandboxed = plan, sandboxed
        self._hosts = witnessed_hosts(plan)
        self._authority = RunAuthority(host.name for host in self._hosts)
        write_bundle(plan, self._authority.pem)
        self.listener = plan.cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
        self.port: int = self.listener.getsockname()[1]
        self.turns = Turns()
        self.outputs: OutputWitness | None = None
        self.hearers: list[Hearer] = []  # each gets the model's replies, piece by piece
        self.url = f"http://127.0.0.1:{self.port}"

    def variables(self) -> dict[str, str]:
        """What to add to the harness's environment."""
        environ, bundle = self._plan.harness_environ, self._plan.bundle
        if self._sandboxed:
            return sandbox_variables(environ, self.url, bundle)
        return open_variables(environ, self.url, bundle, (host.name for host in self._hosts))

    def proxy(
        self, run: OpenRun, traffic: Traffic, allow_hosts: Sequence[str], on_refusal: "Adviser | None" = None
    ) -> "Proxy":
        """The model witness, which serves within `async with`. Its imports are slow, so they wait until here."""
        from firsthand.run.witness.inbox.inbox import Inbox
        from firsthand.run.witness.proxy.server import Proxy

        plan, chain = self._plan, run.chain(Standing.MODEL)
        return Proxy(
            chain,
            plan.routing.routes(),
            hosts=self._hosts,
            authority=self._authority,
            keys=plan.routing.provider_keys(),
            allow_hosts=allow_hosts,
            allow_all=not self._sandboxed,
            on_refusal=on_refusal,
            bodies=self.turns.watching(chain, SightingWriter(chain, local_secrets(plan))),
            inbox=Inbox(run.chain(Standing.HARNESS)),
            observe=traffic.observe,
            hear=self._hear,
            port=self.listener,
            environ=plan.harness_environ,
        )

    def _hear(self, reply: object, path: str, headers: dict[str, str], piece: bytes) -> None:
        for hear in self.hearers:
            hear(reply, path, headers, piece)
