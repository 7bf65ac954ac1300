"""A command under the real tracer, sandbox and proxy, with chains in memory instead of a ledger.

`as_program` gives a command line that does the same, for a test that needs a
process of its own to signal or to put on a terminal.
"""

import asyncio
import os
import sys
from pathlib import Path

from firsthand.run.sandbox import Sandbox, probe, supervise
from firsthand.run.signals import exit_as
from firsthand.run.witness.environment import EnvironmentWitness, Subject, Turns
from firsthand.run.witness.output.witness import OutputWitness
from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter
from firsthand_reconciler.checks.environment import environment_units
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.harnesses.registry import harnesses
from support.chains import MemoryRun

AS_ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
AS_ROOT = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
TRACED_MODES = ["trace", "trace,sandbox"]
_STANDINGS = (Standing.MODEL, Standing.HARNESS, Standing.ENVIRONMENT)


def require_isolation():
    from support.tools import missing

    for warning in probe().warnings():
        missing(warning)


class Witnessed:
    def __init__(
        self,
        workspace,
        *,
        mode="trace,sandbox",
        harness="",
        env=(),
        hidden=(),
        ports=(),
        records=(),
        state=(),
    ):
        self.workspace, self._mode = Path(workspace), mode
        self._env = {**os.environ, **dict(env)}
        self._hidden, self._ports, self._records = list(hidden), dict(ports), list(records)
        self._state, self._turns, self._outputs = list(state), Turns(), None
        self._description = harnesses()[harness].description if harness else Description()
        self.run = MemoryRun(
            _STANDINGS, harness=harness, isolation="bubblewrap" if "sandbox" in mode else "off"
        )
        if "tap" in mode:
            chain = self.run.chain(Standing.ENVIRONMENT)
            self._outputs = OutputWitness(chain, BodyWriter(chain), self._description)

    async def supervise(self, argv, proxy_port=None):
        sandbox = witness = None
        if proxy_port:
            self._ports[proxy_port] = proxy_port
            self._env["FIRSTHAND_PROXY_URL"] = f"http://127.0.0.1:{proxy_port}"
        if "sandbox" in self._mode:
            sandbox = Sandbox(self.workspace, self._hidden, ports=self._ports)
        if "trace" in self._mode:
            subject = Subject(
                workspace=self.workspace,
                environ=self._env,
                description=self._description,
                proxy_port=proxy_port,
                records=self._records,
                declared=self._state,
                private=self._hidden,
            )
            witness = EnvironmentWitness(self.run.chain(Standing.ENVIRONMENT), subject)
            self._turns.listener = witness.pause
        argv = list(map(str, argv))
        self.status = await supervise(
            argv, env=self._env, cwd=self.workspace, sandbox=sandbox, witness=witness, outputs=self._outputs
        )
        return self

    def start(self, *argv):
        return asyncio.run(self.supervise(argv))

    def shell(self, script):
        return self.start("sh", "-c", script)

    def converse(self, replies, *argv, others=()):
        """Runs an agent that talks to a scripted model through the proxy."""
        from firsthand.run.witness.proxy import Proxy, Route
        from support.scripted_model import ScriptedModel

        async def through_proxy(url):
            chain = self.run.chain(Standing.MODEL)
            bodies, hear = self._turns.watching(chain), self._outputs and self._outputs.hear
            async with Proxy(chain, [Route("", url)], bodies=bodies, hear=hear, environ={}) as proxy:
                return await self.supervise(argv, proxy.port)

        with ScriptedModel({"": replies, **dict(others)}) as model:
            return asyncio.run(through_proxy(model.url))

    @property
    def events(self):
        return self.run.chain(Standing.ENVIRONMENT).events

    def units(self, kind):
        return [unit.to_json() for unit in environment_units(self.events) if unit.kind == kind]


def as_program(mode, *argv):
    return [sys.executable, "-c", _BOOT.format(project=str(Path(__file__).parents[1])), mode, *map(str, argv)]


_BOOT = "import sys; sys.path.append({project!r}); from support.witnessed import main; main()"


def main():
    exit_as(Witnessed(Path.cwd(), mode=sys.argv[1]).start(*sys.argv[2:]).status)
