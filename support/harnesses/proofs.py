"""Whether a run did what its scenario meant. A feature that was never used raises no false alarm either."""

import json
import re

from support.harnesses.setups import KEY

# How the harnesses answer a call that they could not make sense of.
_MISUSE = re.compile(
    "InputValidationError|No such tool available|unsupported call|unsupported custom tool|failed to parse function"
    r"|params must have|params/\S+ must|not found in registry|Tool \S+ not found|unavailable tool|invalid arguments"
)


def unproven(run, desk, requests, unplayed, code, output):
    """What the scenario promised and the run does not show."""
    steps = [*run.steps, *(step for steps in run.helpers.values() for step in steps)]
    results = {result for request in requests for result in request.results}
    bodies = [json.dumps(request.body, ensure_ascii=False) for request in requests]
    naming_the_model = [desk.home / name for name, text in desk.setup.files.items() if "URL" in text]
    checks = {
        f"the harness exited {code}": run.may_fail or code == run.exits,
        f"{unplayed} replies were never asked for": run.may_fail or not unplayed,
        "the model did not get the key": all(KEY in json.dumps(request.headers) for request in requests),
        "the user's configuration was changed": all(
            desk.fill("URL") in path.read_text() for path in naming_the_model
        ),
        f"the output lacks {run.prints!r}": re.search(run.prints, output),
        f"afterwards {run.leaves!r} fails": desk.shell(run.leaves).returncode == 0,
        **{f"no result has {step.gives!r}": _any_has(step.gives, results) for step in steps if step.gives},
        **{f"no request has {pattern!r}": _any_has(pattern, bodies) for pattern in run.sent},
        **{f"a call was not understood: {result[:200]}": False for result in _misused(steps, results)},
    }
    return [fault for fault, holds in checks.items() if not holds]


def _any_has(pattern, texts):
    return any(re.search(pattern, text) for text in texts)


def _misused(steps, results):
    if any(("unknown",) in step.actions for step in steps):
        return []
    meant = [step.gives for step in steps if step.gives and _MISUSE.search(step.gives)]
    misused = [result for result in results if _MISUSE.search(result)]
    return [result for result in misused if not any(re.search(pattern, result) for pattern in meant)]
