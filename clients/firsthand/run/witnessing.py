"""Opens a run, runs the harness under the witnesses, and closes the run whatever happens."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from firsthand.home import Home
from firsthand.run.adjustments import FOR_THE_TRACER, adjusted
from firsthand.run.enclosure import Enclosure, closed_sandbox, opened_up, private_paths, with_marker
from firsthand.run.following import following
from firsthand.run.late_proxy import LateProxy
from firsthand.run.launch.event import launch_event
from firsthand.run.launch.plan import Plan
from firsthand.run.marker import MarkerService
from firsthand.run.openings.askers import Askers
from firsthand.run.openings.channel import listening
from firsthand.run.openings.gate import Gate, Published, publishing
from firsthand.run.openings.resolving import Resolved
from firsthand.run.options import Options, Outcome
from firsthand.run.proxying import Entrance
from firsthand.run.sandbox import Support, probe, supervise
from firsthand.run.sandbox.start_up import StartUpFiles
from firsthand.run.signals import HeldSignals
from firsthand.run.tracing import make_environment_witness, make_output_witness
from firsthand.run.version import launched_version
from firsthand.run.witness.environment import EnvironmentWitness
from firsthand.run.witness.follower import Traffic
from firsthand.sdk.ledger import Ledger
from firsthand.sdk.opened import OpenRun
from firsthand_proto.errors import FirsthandError, RefusedError
from firsthand_proto.events import Standing
from firsthand_proto.payloads import to_json
from firsthand_reconciler.openings import LeftRunning, Opener, Opening, Way


def witness(
    plan: Plan,
    options: Options,
    ledger: Callable[[], Ledger],
    tell: Callable[[str], None],
    support: Support | None = None,
) -> Outcome:
    """`ledger` may wait for a connection that is still being made. `support` says which witnesses to use."""
    if options.marking and plan.record:
        options.marking.check(plan.harness, plan.record.root, plan.record.patterns)
    elif options.marking:
        options.marking.check(plan.harness, None)
    support = support or probe()
    if options.require_isolation:
        support.require()
    logins = Resolved([Opening(Way.PUBLISHED, str(port), Opener.LOGIN) for port in plan.login_ports])
    # Without a sandbox there is nothing to open.
    options = replace(options, opened=options.opened + logins if support.sandbox.works else Resolved())
    entrance = Entrance(plan, sandboxed=support.sandbox.works)
    with publishing(options.opened, tell) as published:
        connected = ledger()
        warnings = [line for warning in support.warnings() for line in warning.splitlines()]
        for remark in (*warnings, *plan.remarks, *options.opened.remarks):
            tell(remark)
        with HeldSignals() as held:
            run = _open(connected, plan, options, support)
            outcome = Outcome(run.id)
            try:
                witnessed = _WitnessedRun(run, plan, options, support, entrance, connected.home, tell)
                asyncio.run(witnessed.conduct(outcome, published, held))
            except (FirsthandError, OSError) as error:
                if outcome.status is None:
                    raise
                tell(f"the run's evidence is incomplete: {error}")
            finally:
                outcome.is_delivered = _close(run, tell)
    return outcome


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


def _close(run: OpenRun, tell: Callable[[str], None]) -> bool:
    try:
        return run.close()
    except RefusedError as error:
        tell(str(error))
    except FirsthandError as error:
        tell(f"could not close the run: {error}")
    return False


class _WitnessedRun:
    def __init__(
        self,
        run: OpenRun,
        plan: Plan,
        options: Options,
        support: Support,
        entrance: Entrance,
        home: Home,
        tell: Callable[[str], None],
    ) -> None:
        self._run, self._plan, self._options, self._support = run, plan, options, support
        self._entrance, self._home, self._tell = entrance, home, tell
        self._private = private_paths(home, options)
        self._closed = closed_sandbox(plan, self._private) if support.sandbox.works else None
        self._traffic = Traffic()

    async def conduct(self, outcome: Outcome, published: Published, held: HeldSignals) -> None:
        model, harness = self._run.chain(Standing.MODEL), self._run.chain(Standing.HARNESS)
        version = launched_version(self._plan, self._closed)
        launched = harness.append("launch", to_json(launch_event(self._plan, version)))
        askers = Askers(is_known_harness=self._plan.description.program is not None)
        self._entrance.hearers.append(askers.hear)
        gate = Gate(model, self._options.opened, published, askers)
        hosts = self._options.opened.targets(Way.HOST)
        if self._support.trace.works:
            self._entrance.outputs = make_output_witness(self._run, self._plan, is_off=self._options.no_tap)
            self._entrance.hearers.append(self._entrance.outputs.hear)
        make_proxy = partial(self._entrance.proxy, self._run, self._traffic, hosts, gate.refuse)
        async with LateProxy(self._entrance.listener, make_proxy) as proxy:
            await self._supervise(outcome, proxy, gate, held)
        outcome.exchanges, outcome.refused = proxy.exchanges, gate.refused
        outcome.refused_to_harness = gate.refused_to_harness
        if proxy.exchanges and self._plan.record is None and harness.seq == launched:
            self._tell("no record was followed: name it with --record, or its harness with --harness")
        gate.note_uses()
        model.end()
        status = outcome.status or 0
        code, signal = (status, None) if status >= 0 else (None, -status)
        harness.end(to_json({"v": 1, "exit_code": code, "signal": signal}))

    async def _supervise(self, outcome: Outcome, proxy: LateProxy, gate: Gate, held: HeldSignals) -> None:
        run, plan, environment = self._run, self._plan, None
        bridge = gate.attach(proxy, self._entrance.port)
        if self._options.project_file:
            gate.note(self._options.project_file)
        argv, environ = plan.bind(self._entrance.url)
        environ |= self._entrance.variables()
        environ["FIRSTHAND_RUN"] = run.id
        if self._support.trace.works:
            environment = make_environment_witness(run, plan, self._private, self._entrance)
            environ = adjusted(environ, FOR_THE_TRACER)
            for adjustment in FOR_THE_TRACER:
                gate.note(adjustment)
        async with AsyncExitStack() as stack:
            sandbox = self._closed
            if marker := self._marker(stack):
                sandbox = with_marker(sandbox, marker) if sandbox else None
                environ = marker.environment(environ)
            if sandbox:
                opening = opened_up(Enclosure(sandbox, environ), self._options, gate, self._home, self._tell)
                sandbox, environ = stack.enter_context(opening)
                stack.callback(self._restore, StartUpFiles(plan.cwd), environment)
            stack.enter_context(following(run, plan, self._private, self._traffic, environment, self._tell))
            await stack.enter_async_context(listening(self._home, run.id, plan.cwd, gate.allow))
            if held.first:
                outcome.status = -held.first
                return
            left: list[str] = []
            outcome.status = await supervise(
                argv,
                env=environ,
                cwd=plan.cwd,
                sandbox=sandbox,
                witness=environment,
                bridge=bridge,
                left=left,
                outputs=self._entrance.outputs,
            )
            if left:
                self._note_left(gate, LeftRunning(tuple(dict.fromkeys(left)), ended=sandbox is not None))

    def _marker(self, stack: AsyncExitStack) -> MarkerService | None:
        if self._options.marking is None:
            return None
        marker = stack.enter_context(self._options.marking.serving())

        @stack.callback
        def warn() -> None:
            for warning in marker.warnings():
                self._tell(warning)

        return marker

    def _restore(self, files: StartUpFiles, environment: EnvironmentWitness | None) -> None:
        touched = environment.touched if environment else ()
        for remark in files.restore(touched, partial(self._home.folder, "set-aside")):
            self._tell(remark)

    def _note_left(self, gate: Gate, left: LeftRunning) -> None:
        gate.note(left)
        programs = ", ".join(left.programs)
        if left.ended:
            self._tell(
                f"ended what the harness left running: {programs}. It outlives a run only with --no-sandbox"
            )
        else:
            self._tell(f"still running, and no longer witnessed: {programs}")
