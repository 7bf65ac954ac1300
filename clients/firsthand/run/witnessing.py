"""Opens a run, runs the harness under the witnesses, and closes the run whatever happens."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from firsthand.run.following import following
from firsthand.run.launch.event import launch_event
from firsthand.run.launch.plan import Plan
from firsthand.run.marker import MarkerService, Marking
from firsthand.run.proxying import make_proxy, proxy_variables
from firsthand.run.sandbox import Sandbox, Support, probe, supervise
from firsthand.run.signals import HeldSignals
from firsthand.run.tracing import make_environment_witness
from firsthand.run.version import launched_version
from firsthand.run.witness.follower import Traffic
from firsthand.run.witness.proxy import Proxy
from firsthand.run.witness.proxy.tunnels import AllowedHost
from firsthand.sdk.ledger import Ledger
from firsthand.sdk.opened import OpenRun
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing
from firsthand_proto.payloads import to_json


@dataclass(frozen=True)
class Options:
    name: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    trace: bool = True
    sandbox: bool = True
    require_isolation: bool = False
    allow_hosts: Sequence[str] = ()
    allow_ports: Sequence[int] = ()
    marking: Marking | None = None


@dataclass(frozen=True)
class Outcome:
    run: str
    status: int  # the exit code, or minus the signal that ended the harness
    exchanges: int


def witness(
    plan: Plan, options: Options, ledger: Callable[[], Ledger], tell: Callable[[str], None]
) -> Outcome:
    """`ledger` may wait for a connection that is still being made."""
    for host in options.allow_hosts:
        AllowedHost.parse(host)  # refused now, before there is a run
    if options.marking and plan.record:
        options.marking.check(plan.harness, plan.record.root, plan.record.patterns)
    elif options.marking:
        options.marking.check(plan.harness, None)
    support = probe(trace=options.trace, sandbox=options.sandbox)
    if options.require_isolation:
        support.require()
    connected = ledger()
    for remark in (*support.warnings(), *plan.remarks):
        tell(remark)
    with HeldSignals() as held:
        run = _open(connected, plan, options, support)
        witnessed = _WitnessedRun(run, plan, options, support, connected.home.private_paths(), tell)
        try:
            asyncio.run(witnessed.conduct(held))
        except (FirsthandError, OSError) as error:
            if witnessed.status is None:
                raise
            tell(f"the run's evidence is incomplete: {error}")
        finally:
            _close(run, tell)
    assert witnessed.status is not None
    return Outcome(run.id, witnessed.status, witnessed.exchanges)


def _open(ledger: Ledger, plan: Plan, options: Options, support: Support) -> OpenRun:
    return ledger.open(
        [Standing.MODEL, Standing.HARNESS, *([Standing.ENVIRONMENT] if support.trace.works else [])],
        name=options.name,
        harness=plan.harness or "",
        upstream=plan.routing.public_upstream,
        isolation=support.sandbox.state,
        marking=options.marking.declaration if options.marking else "",
        witnesses={
            "model": "proxy",
            "record": "follower" if plan.record else "off",
            "environment": support.trace.state,
        },
        labels=options.labels,
    )


def _close(run: OpenRun, tell: Callable[[str], None]) -> None:
    try:
        if not run.close():
            tell("the ledger is out of reach, so the rest of this run waits on disk for the next command")
    except FirsthandError as error:
        tell(f"could not close the run: {error}")


class _WitnessedRun:
    def __init__(
        self,
        run: OpenRun,
        plan: Plan,
        options: Options,
        support: Support,
        private: Sequence[Path],
        tell: Callable[[str], None],
    ) -> None:
        self._run, self._plan, self._options, self._support, self._tell = run, plan, options, support, tell
        self._private = [*private, *([options.marking.key_path] if options.marking else [])]
        self._traffic = Traffic()
        self.status: int | None = None
        self.exchanges = 0

    async def conduct(self, held: HeldSignals) -> None:
        model, harness = self._run.chain(Standing.MODEL), self._run.chain(Standing.HARNESS)
        version = launched_version(self._plan, self._sandbox(None, None))
        launched = harness.append("launch", to_json(launch_event(self._plan, version)))
        proxy = make_proxy(self._run, self._plan, self._traffic, self._options.allow_hosts)
        async with proxy:
            await self._supervise(proxy, held)
        self.exchanges = proxy.exchanges
        if proxy.exchanges and self._plan.record is None and harness.seq == launched:
            self._tell("no record was followed: name it with --record, or its harness with --harness")
        model.end()
        code, signal = (self.status, None) if (self.status or 0) >= 0 else (None, -(self.status or 0))
        harness.end(to_json({"v": 1, "exit_code": code, "signal": signal}))
        if refused := sorted(set(proxy.refused)):
            self._tell(f"the sandbox refused {', '.join(refused[:5])}; --allow-host HOST opens a way there")

    async def _supervise(self, proxy: Proxy, held: HeldSignals) -> None:
        argv, environ = self._plan.bind(proxy.url)
        environ |= proxy_variables(self._plan, proxy, sandboxed=self._support.sandbox.works)
        environ["FIRSTHAND_RUN"] = self._run.id
        environment = marker = None
        if self._support.trace.works:
            environment = make_environment_witness(self._run, self._plan, self._private, proxy.port)
        with ExitStack() as stack:
            if self._options.marking:
                marker = service = stack.enter_context(self._options.marking.serving())
                stack.callback(lambda: list(map(self._tell, service.warnings())))
                environ = marker.environment(environ)
            stack.enter_context(
                following(self._run, self._plan, self._private, self._traffic, environment, self._tell)
            )
            sandbox, cwd = self._sandbox(proxy.port, marker), self._plan.cwd
            if held.first:
                self.status = -held.first
            else:
                self.status = await supervise(
                    argv, env=environ, cwd=cwd, sandbox=sandbox, witness=environment
                )

    def _sandbox(self, proxy_port: int | None, marker: MarkerService | None) -> Sandbox | None:
        if not self._support.sandbox.works:
            return None
        plan = self._plan
        # A project's own files can say where a harness writes, and that must not open up a hidden folder.
        asked = [
            Path(os.path.realpath(path))
            for path in (*plan.state, *plan.declared_state, *([plan.record.root] if plan.record else []))
        ]
        allowed = [path for path in asked if not any(map(path.is_relative_to, self._private))]
        return Sandbox(
            workspace=plan.cwd,
            hidden=self._private,
            writable=[plan.scratch, *allowed, *([marker.folder] if marker else [])],
            ports={port: port for port in (proxy_port, *self._options.allow_ports) if port},
            sockets=[marker.socket_path] if marker else [],
            nests=plan.has_own_sandbox,
        )
