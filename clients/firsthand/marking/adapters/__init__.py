"""Adapters, which run inside a harness's own Python. They import only the standard library and the harness.

Each runs and records what its marker says, and keeps all of it from the model, whose requests stay as they
would be without a watermark.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from .exits import watch_exits
from .remote import SOCKET_VARIABLE

_ADAPTERS = {
    "minisweagent.agents.default": "mini_swe_agent",
    "openhands.sdk": "openhands_sdk",
    "sweagent.agent.agents": "swe_agent",
    "opendev.cli.non_interactive": "opendev",
    "opendev.core.agents.main_agent.agent": "opendev",
    "opendev.core.context_engineering.history.session_manager.manager": "opendev",
    "opendev.core.context_engineering.tools.implementations.bash_tool.tool": "opendev",
    "opendev.core.context_engineering.tools.registry": "opendev",
    "opendev.repl.react_executor.executor": "opendev",
}


def watch_imports(folder: str) -> None:
    """Installs a harness's adapter if and when this process imports the harness."""
    if address := os.environ.get(SOCKET_VARIABLE):
        sys.meta_path.insert(0, _Watcher(folder, address))


class _Watcher:
    def __init__(self, folder: str, address: str) -> None:
        self._folder, self._address = folder, address

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _ADAPTERS else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            importlib.import_module(f"{__name__}.{_ADAPTERS[name]}").install(module, self._address)
            watch_exits()
            self._restore_environment()

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec

    def _restore_environment(self) -> None:
        """The agent's commands get the environment that they would have had."""
        os.environ.pop(SOCKET_VARIABLE, None)
        rest = [
            entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry != self._folder
        ]
        if rest and rest != [""]:
            os.environ["PYTHONPATH"] = os.pathsep.join(rest)
