"""How one command will be run. A harness's profile fills it in."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from firsthand.run.launch import providers
from firsthand.run.launch.command import Command
from firsthand.run.launch.network import network_settings, sandbox_variables
from firsthand.run.launch.providers import Provider
from firsthand.run.launch.routing import PROXY, Routing
from firsthand.run.witness.follower import RecordPlace
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.description.harness import Description

# These lead to the ledger and to the writers' credentials.
_OUR_VARIABLES = tuple(
    f"FIRSTHAND_{name}" for name in ("SERVER", "HOME", "CREDENTIALS", "TLS", "TOKEN", "DATABASE", "TSA")
)


@dataclass
class Plan:
    """What the user typed, and all that must change for it to be witnessed."""

    typed: tuple[str, ...]
    command: Command
    environ: Mapping[str, str]  # the user's
    cwd: Path
    scratch: Path  # a folder that the harness can use, gone after the run
    routing: Routing
    claim: Callable[[Path], bool]  # takes a file for this run; false if another running one has it
    cleanup: ExitStack
    description: Description
    declared_state: list[Path]  # an own agent's log and cache folders, from --state
    record: RecordPlace | None = None
    has_own_sandbox: bool = False
    variables: dict[str, str] = field(default_factory=dict)  # changes to `environ`
    files: dict[Path, str] = field(default_factory=dict)  # to be written once the proxy's address is known
    state: list[Path] = field(default_factory=list)  # the harness's own folders
    # What the harness's own files add to `environ`, as far as it decides where the harness connects.
    configured: dict[str, str] = field(default_factory=dict)
    login_ports: list[int] = field(default_factory=list)  # where a first login waits for the user's browser
    remarks: list[str] = field(default_factory=list)

    @property
    def harness(self) -> str | None:
        """None for an agent of the user's own."""
        return self.description.name or None

    @property
    def home(self) -> Path:
        """The user's home, as the harness sees it."""
        return Path(self.environ.get("HOME") or Path.home())

    @property
    def harness_environ(self) -> dict[str, str]:
        """The variables that the harness would connect by, were it not witnessed."""
        return {**self.environ, **self.configured}

    @property
    def bundle(self) -> Path:
        """The file of certificate authorities that the harness is told to trust."""
        return self.scratch / "authorities.pem"

    def is_on(self, variable: str) -> bool:
        """Whether the harness takes a variable for a switch that is on."""
        return self.harness_environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")

    def path(self, text: str) -> Path:
        """A path as the user wrote it, from the home or the working directory."""
        is_in_home = text == "~" or text.startswith("~/")
        return Path(os.path.normpath(self.home / text[2:] if is_in_home else self.cwd / text))

    def folder(self, variable: str, default: Path) -> Path:
        """The folder that a variable names, if it is set."""
        return self.path(self.environ[variable]) if self.environ.get(variable) else default

    def up_to_git_root(self) -> list[Path]:
        """The working directory and its parents, as far as the repository's top if there is one."""
        folders = [self.cwd, *self.cwd.parents]
        top = next((index for index, folder in enumerate(folders) if (folder / ".git").exists()), 0)
        return folders[: top + 1]

    def set_base_url(self, variable: str, routed: str | None) -> None:
        """`routed` is from `Routing.via`. None leaves the variable as the user has it."""
        if routed:
            self.variables[variable] = routed
        else:
            self.variables.pop(variable, None)

    def route(self, provider: Provider, settings: Mapping[str, str]) -> None:
        """Has the proxy witness the base URL that `settings` give a provider."""
        configured = provider.configured_url(settings)
        for name in provider.variables:
            if url := settings.get(name, "").strip() or configured or provider.url:
                try:
                    self.set_base_url(name, self._via(provider, url, name))
                except FirsthandError as error:
                    if provider in providers.MAIN:
                        raise
                    self.remarks.append(f"{error}, so it is left as it is")

    def _via(self, provider: Provider, url: str, source: str) -> str | None:
        if provider in (providers.ANTHROPIC, providers.GOOGLE):
            return self.routing.unversioned(url, provider.keys, source=source)
        return self.routing.via(url, provider.keys, signed=provider.signs, source=source)

    def overriding(self, settings: Mapping[str, object]) -> dict[str, str]:
        """Our values for those of `settings` that would lead the harness around the proxy."""
        ours = sandbox_variables(network_settings(settings), PROXY, self.bundle)
        return {name: ours[name] for name in network_settings(settings) if name in ours}

    def route_all(self, settings: Mapping[str, str]) -> None:
        """`route` for every known provider."""
        for provider in providers.ALL:
            self.route(provider, settings)

    def cannot_route(self, reason: str) -> None:
        """Warns the user, who may still want the run."""
        self.remarks.append(f"{reason}, so its model calls may not be witnessed")

    def bind(self, proxy_url: str) -> tuple[list[str], dict[str, str]]:
        """Writes the files, and returns the harness's command line and environment."""
        for path, text in self.files.items():
            self.files[path] = text.replace(PROXY, proxy_url)
            path.touch(mode=0o600)
            path.write_text(self.files[path], encoding="utf-8")
        changes = {**self.routing.placeholders(), **self.variables, "FIRSTHAND_PROXY_URL": PROXY}
        environ = {name: value for name, value in self.environ.items() if not name.startswith(_OUR_VARIABLES)}

        def bound(text: str) -> str:
            return self.routing.without_keys(text).replace(PROXY, proxy_url)

        argv = list(map(bound, self.command.argv))
        return argv, {name: bound(value) for name, value in (environ | changes).items()}
