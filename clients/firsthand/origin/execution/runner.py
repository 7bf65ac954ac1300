"""One sandbox, which runs programs one after another and is replaced if it dies."""

import contextlib
import json
import select
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firsthand.origin.execution import confinement
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_reconciler.origin.behaviour import Behaviour, Observation

# Sets iterate in one order, and numerical libraries start no thread pool that would eat the memory limit.
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_GRACE_SECONDS = 30


@dataclass(frozen=True)
class Setup:
    """The probe's source, and the limits under which programs run against it."""

    probe: str
    function: str
    seconds: float = 5.0
    megabytes: int = 1024
    sandboxed: bool = True
    python: Path | None = None
    shown: tuple[Path, ...] = ()


FLAKY = Observation(failure="gives different results from run to run", flaky=True)


class Runner:
    def __init__(self, setup: Setup, interpreter: confinement.Interpreter) -> None:
        self._setup = setup
        self._interpreter = interpreter
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = contextlib.ExitStack()

    def inputs(self) -> list[str]:
        """Loads the probe alone, and returns its battery as text."""
        reply = self._job(None, 1)
        if "failure" in reply:
            hint = (
                " See --python for packages, --show for files." if "NotFoundError" in reply["failure"] else ""
            )
            raise FormatError(f"The probe file {reply['failure']}.{hint}")
        return list(reply["inputs"])

    def run(self, code: str, rounds: int = 1) -> Observation:
        reply = self._job(code, rounds)
        try:
            if "failure" in reply:
                return Observation(failure=str(reply["failure"])[:300])
            first, *others = (
                Behaviour(bool(flagged), tuple(map(sys.intern, answers)))
                for flagged, answers in reply["rounds"]
            )
        except (KeyError, TypeError, ValueError):
            return Observation(failure="tampers with the probe")
        return (
            FLAKY if any(other != first for other in others) else Observation(first, prints=reply["prints"])
        )

    def interrupt(self) -> None:
        """Ends the job in progress. Another thread may call this."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        self.interrupt()
        self._process = None
        with contextlib.suppress(BrokenPipeError):
            self._resources.close()

    def _job(self, code: str | None, rounds: int) -> dict[str, Any]:
        # The previous candidate may be what broke a used sandbox, so only a fresh one's death counts.
        while True:
            fresh = self._process is None
            if fresh:
                self._start()
            message = self._ask({"code": code, "rounds": rounds}, self._setup.seconds * rounds)
            if message is not None:
                break
            self.close()
            if fresh:
                return {"failure": "crashes its sandbox"}
        if "failure" in message:
            return message
        try:
            return {**json.loads(message["reply"]), "prints": message["prints"]}
        except (TypeError, ValueError, RecursionError):
            return {"failure": "tampers with the probe"}

    def _ask(self, request: dict[str, Any], seconds: float) -> dict[str, Any] | None:
        assert self._process and self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            if not select.select([self._process.stdout], [], [], seconds + _GRACE_SECONDS)[0]:
                return None
            return dict(json.loads(self._process.stdout.readline()))
        except (BrokenPipeError, ValueError):
            return None

    def _start(self) -> None:
        setup, hold = self._setup, self._resources.enter_context
        if setup.sandboxed:
            walls, scratch = confinement.bubblewrap(self._interpreter, setup.shown), confinement.SCRATCH
        else:
            walls, scratch = [], hold(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        source = Path(__file__).with_name("worker.py").read_text(encoding="utf-8")
        errors = hold(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = hold(
            subprocess.Popen(
                [*walls, self._interpreter.executable, "-S", "-B", "-c", source],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd="/" if walls else scratch,
                env={**_ENVIRONMENT, "HOME": scratch, "TMPDIR": scratch},
            )
        )
        if self._ask(self._settings(scratch), 0) is None:
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            self.close()
            advice = confinement.NO_SANDBOX_ADVICE if walls else ""
            raise FirsthandError(f"The process that runs candidates did not start ({said}). {advice}".strip())

    def _settings(self, scratch: str) -> dict[str, Any]:
        setup = self._setup
        folders = [str(path if path.is_dir() else path.parent) for path in setup.shown]
        return {
            "probe": setup.probe,
            "function": setup.function,
            "seconds": setup.seconds,
            "memory": setup.megabytes << 20,
            "path": [*folders, *self._interpreter.packages],
            "filter": confinement.call_filter().hex() if setup.sandboxed else "",
            "scratch": scratch,
        }
