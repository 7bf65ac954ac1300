"""The program inside the sandbox. It uses the standard library only, and is started as source text.

It reads a line of settings, then a line for each job, and answers each job with a line. A job runs in a
fresh fork, so that no candidate sees what another did. This process never runs candidate or probe code.
"""

import builtins
import contextlib
import copy
import ctypes
import enum
import hashlib
import json
import linecache
import os
import re
import resource
import select
import shutil
import signal
import sys
import time
import types
import warnings
from collections.abc import Mapping, Set
from typing import Any

MAX_OUTPUT = 16 << 20
ANSWER_WIDTH = 120
ADDRESS = re.compile(r" at 0x[0-9a-f]+")
LAST_WORD = re.compile(r"[\w+/=.~-]+$")
PR_SET_DUMPABLE, PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 4, 22, 2


class Rejected(BaseException):
    """Carries why a job has no result. A candidate's `except Exception` does not catch it."""


class FilterProgram(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p)]


def canonical(value: Any) -> str:
    """A spelling that a rewrite does not change: no key order, addresses, or last-digit rounding."""
    if isinstance(value, enum.Enum):
        return canonical(value.value)
    if value is None or isinstance(value, (str, bytes, int)):
        return repr(value)
    if isinstance(value, float):
        return repr(int(value)) if value.is_integer() else f"{value:.12g}"
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{canonical(k)}: {canonical(v)}" for k, v in value.items())) + "}"
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(canonical, value))) + "}"
    if isinstance(value, (list, tuple)) or hasattr(value, "__next__"):
        return "[" + ", ".join(map(canonical, value)) + "]"
    if hasattr(value, "tolist"):
        return canonical(value.tolist())
    if type(value).__module__ == "candidate" and getattr(value, "__dict__", None):
        return canonical(vars(value))
    return ADDRESS.sub("", repr(value))


def clip(text: str, width: int) -> str:
    """Cuts between words, since half of a secret may not be known for one when the text is masked."""
    return text if len(text) <= width else LAST_WORD.sub("", text[:width]) + "…"


def answer(signature: Any, program: types.ModuleType, item: Any) -> str:
    with contextlib.suppress(Exception):
        item = copy.deepcopy(item)
    try:
        text = canonical(signature(program, item))
    except MemoryError:
        raise
    except Exception as error:
        text = f"raises {type(error).__name__}"
    if len(text) <= ANSWER_WIDTH:
        return text
    return f"{clip(text, ANSWER_WIDTH)} #{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:24]}"


def load(name: str, source: str, compiled: Any = None) -> types.ModuleType:
    module = types.ModuleType(name)
    module.__file__ = path = f"/{name}.py"
    linecache.cache[path] = (len(source), None, source.splitlines(True), path)
    sys.modules[name] = module
    exec(compiled or compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def load_probe(settings: dict[str, Any]) -> types.ModuleType:
    probe = load("firsthand_probe", settings["probe"], settings.get("compiled"))
    absent = [name for name in ("BATTERY", "signature", "probe") if not hasattr(probe, name)]
    if absent:
        raise Rejected("does not define " + " or ".join(absent))
    if not (callable(probe.signature) and callable(probe.probe)):
        raise Rejected("must define signature and probe as functions")
    vars(probe)["BATTERY"] = probe.BATTERY if hasattr(probe.BATTERY, "__len__") else list(probe.BATTERY)
    if not len(probe.BATTERY):
        raise Rejected("has an empty BATTERY, so no behaviour can be compared")
    return probe


def instruments(probe: types.ModuleType) -> list[object]:
    """What a candidate would have to replace to change how it is measured."""
    functions = [vars(probe).get("probe"), vars(probe).get("signature"), answer, canonical]
    codes = [getattr(function, "__code__", None) for function in functions]
    return [*functions, *codes, vars(probe).get("BATTERY"), json.dumps, *vars(builtins).values()]


def observe(probe: types.ModuleType, code: str, function: str) -> list[Any]:
    before, battery = instruments(probe), list(probe.BATTERY)
    found = program = load("candidate", code)
    for part in function.split("."):
        found = getattr(found, part, None)  # type: ignore[assignment]
    if not callable(found):
        raise Rejected(f"lacks the function {function}")
    untouched = all(a is b for a, b in zip(before, instruments(probe), strict=False))
    if not untouched or len(probe.BATTERY) != len(battery):
        raise Rejected("tampers with the probe")
    answers = [answer(probe.signature, program, item) for item in battery]
    try:
        return [bool(probe.probe(program)), answers]
    except MemoryError:
        raise
    except Exception as error:
        raise Rejected(f"makes the probe raise {describe(error)}") from None


def describe(error: BaseException) -> str:
    return clip(f"{type(error).__name__}: {error}", 200)


def carry_out(settings: dict[str, Any], job: dict[str, Any]) -> dict[str, Any]:
    try:
        probe = load_probe(settings)
        if job["code"] is None:
            return {"inputs": [clip(canonical(item), ANSWER_WIDTH) for item in probe.BATTERY]}
        return {"rounds": [observe(probe, job["code"], settings["function"]) for _ in range(job["rounds"])]}
    except Rejected as reason:
        return {"failure": str(reason)}
    except MemoryError:
        return {"failure": "exceeds the memory limit"}
    except SystemExit:
        return {"failure": "exits"}
    except BaseException as error:
        return {"failure": f"crashes with {describe(error)}"}


def confine(settings: dict[str, Any], printed: int, result: int) -> None:
    os.setpgid(0, 0)
    null = os.open(os.devnull, os.O_RDWR)
    for source, target in ((null, 0), (printed, 1), (null, 2)):
        os.dup2(source, target)
    os.closerange(3, result)
    os.closerange(result + 1, 64)
    limits = {
        resource.RLIMIT_AS: settings["memory"],
        resource.RLIMIT_FSIZE: MAX_OUTPUT,
        resource.RLIMIT_NOFILE: 256,
        resource.RLIMIT_CORE: 0,
    }
    for limit, value in limits.items():
        with contextlib.suppress(ValueError):  # The user's own limit is lower already.
            resource.setrlimit(limit, (value, value))
    if settings["filter"]:
        rules = bytes.fromhex(settings["filter"])
        program = FilterProgram(len(rules) // 8, rules)
        if settings["prctl"](PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(program), 0, 0):
            os._exit(1)


def in_child(settings: dict[str, Any], job: dict[str, Any], printed: int, result: int) -> None:
    encode, leave, getpid = json.JSONEncoder().encode, os._exit, os.getpid
    try:
        confine(settings, printed, result)
        own, stdout = getpid(), sys.stdout
        with open(result, "w") as pipe:
            reply = carry_out(settings, job)
            with contextlib.suppress(Exception):
                stdout.flush()
            if getpid() == own:
                pipe.write(job["token"] + encode(reply))
    finally:
        leave(0)


def collect(printed: int, result: int, seconds: float) -> tuple[bytes, bool]:
    """Reads until the child closes its result pipe. Returns the result, and whether it printed."""
    deadline = time.monotonic() + seconds
    data = {printed: bytearray(), result: bytearray()}
    reading = [printed, result]
    while result in reading:
        left = deadline - time.monotonic()
        if left <= 0:
            raise Rejected(f"does not finish within {seconds:g} s")
        for pipe in select.select(reading, [], [], left)[0]:
            chunk = os.read(pipe, 1 << 16)
            data[pipe] += chunk
            if not chunk:
                reading.remove(pipe)
            if len(data[pipe]) > MAX_OUTPUT:
                raise Rejected("prints without end")
    return bytes(data[result]), bool(data[printed])


def supervise(settings: dict[str, Any], job: dict[str, Any]) -> dict[str, Any]:
    job["token"] = token = os.urandom(8).hex()
    (printed, child_printed), (result, child_result) = os.pipe(), os.pipe()
    pid = os.fork()
    if pid == 0:
        in_child(settings, job, child_printed, child_result)
    os.close(child_printed)
    os.close(child_result)
    try:
        raw, prints = collect(printed, result, settings["seconds"] * job["rounds"])
    except Rejected as reason:
        return {"failure": str(reason)}
    finally:
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(OSError):
                kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(printed)
        os.close(result)
    if not raw:
        return {"failure": "exits or crashes before it answers"}
    if not raw.startswith(token.encode()):
        return {"failure": "tampers with the probe"}
    return {"reply": raw[len(token) :].decode(errors="replace"), "prints": prints}


def tidy(scratch: str) -> None:
    """Empties the scratch folder. If that fails this process ends, and a new sandbox takes its place."""
    os.chmod(scratch, 0o700)
    for entry in os.scandir(scratch):
        (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    sys.path += settings["path"]
    warnings.simplefilter("ignore")
    # As process 1 of its namespace, with no handler and not dumpable, it cannot be signalled or traced.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        settings["prctl"] = ctypes.CDLL(None).prctl
        settings["prctl"](PR_SET_DUMPABLE, 0, 0, 0, 0)
    with contextlib.suppress(SyntaxError, ValueError):  # The first job reports it.
        settings["compiled"] = compile(settings["probe"], "/firsthand_probe.py", "exec", dont_inherit=True)
    print("{}", flush=True)
    while line := sys.stdin.readline():
        print(json.dumps(supervise(settings, json.loads(line))), flush=True)
        tidy(settings["scratch"])


if __name__ == "__main__":
    main()
