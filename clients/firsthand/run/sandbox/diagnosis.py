"""The parts that a witnessed run needs of a machine, each with its state."""

import os
import shutil
from dataclasses import dataclass

from firsthand.home import Home
from firsthand.run.sandbox.support import Feature, probe


@dataclass(frozen=True)
class Part:
    name: str
    works: bool
    detail: str
    advice: str | None = None

    def to_json(self) -> dict[str, object]:
        return {"works": self.works, "detail": self.detail, "advice": self.advice}


def diagnose() -> list[Part]:
    support = probe()
    return [
        _feature("witness", support.trace, "strace", "commands and file changes"),
        _feature("sandbox", support.sandbox, "bwrap", "the harness's isolation"),
        _home(),
    ]


def _feature(name: str, feature: Feature, program: str, purpose: str) -> Part:
    if feature.problem:
        return Part(name, False, f"{feature.problem}, so runs go without {purpose}", feature.advice)
    return Part(name, True, f"{feature.package} at {shutil.which(program)}, for {purpose}")


def _home() -> Part:
    root = Home.find().root
    nearest = next(folder for folder in (root, *root.parents) if os.path.exists(folder))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return Part("state", True, str(root))
    return Part("state", False, f"{root} cannot be written", "Set FIRSTHAND_HOME to a folder of your own.")
