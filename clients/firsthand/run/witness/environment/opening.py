"""What the witness is told about a run, and what it finds out before the harness starts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from firsthand.run.witness.environment.configured import OptionValues, UserSettings
from firsthand.run.witness.environment.diffs import Differ
from firsthand.run.witness.environment.outside import Surroundings
from firsthand.run.witness.environment.places import (
    RecordPaths,
    links_in_home,
    path_variables,
    redirected_outputs,
)
from firsthand.run.witness.environment.repository import GitView
from firsthand.run.witness.environment.settings_watch import Reader, SettingsWatch
from firsthand.run.witness.environment.tree import TreeWatch
from firsthand.run.witness.environment.workspace import Workspace
from firsthand.run.witness.environment.writers import Writers
from firsthand_proto.environment import MASK, Start
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.secrets import Redactor

_NOT_FILES = ("/proc", "/sys", "/dev")
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The run that is to be witnessed."""

    workspace: Path
    environ: Mapping[str, str]
    option_values: OptionValues = lambda option: ()
    description: Description = field(default_factory=Description)
    proxy_port: int | None = None
    records: Sequence[Path | str] = ()  # files, folders or globs
    state: Sequence[Path] = ()  # the harness's own folders, and the one that Firsthand lends it
    declared: Sequence[Path] = ()  # from --state
    private: Sequence[Path] = ()  # Firsthand's own, which are never read


class Scene:
    """The workspace, its repository, its surroundings and the user's settings, before the run."""

    def __init__(self, subject: Subject) -> None:
        self._subject, environ = subject, subject.environ
        self.root = os.path.realpath(subject.workspace)
        self._home = os.path.realpath(environ.get("HOME") or "/nonexistent")
        self._outputs = sorted(set(redirected_outputs()))
        self._variables = path_variables(subject.description, environ)
        self.records = RecordPaths(subject.records, self.root)
        self._logs = RecordPaths([*subject.state, *subject.declared, *self._outputs], self.root)
        self.git = GitView(self.root, environ)
        self.git.open()
        user = UserSettings(
            subject.description.settings, subject.option_values, environ, self._project_folders()
        )
        self._configured, self._configured_variables = user.commands(), user.variables()
        self.redactor, shown = Redactor(environ, MASK), Redactor(environ)
        for command in self._configured:
            self.redactor.remember(command.text)
            shown.remember(command.text)
        private = [*map(os.path.realpath, subject.private), *_NOT_FILES]
        self.writers = Writers(self.root)
        self.workspace = Workspace(self.root, private, Differ(shown, self._holds_conversation), self.writers)
        self.step_differ = Differ(shown, self._holds_conversation)  # with a budget of its own
        self.settings = SettingsWatch(self._settings_readers(user), self.workspace.relative)
        top = self.git.repository.top if self.git.repository else None
        self.tree = TreeWatch(self.git, top, private, self._own_files(top)) if top else None
        temporary = {self._variables.get("TMPDIR", "/tmp"), *_TEMPORARY}
        self.surroundings = Surroundings([*temporary, self._home], os.path.dirname(self.root))

    def start_event(self) -> Start:
        """The chain's first event."""
        subject, mask = self._subject, self.redactor.text
        commands = [mask(command.text) for command in self._configured]
        return Start(
            workspace=self.root,
            home=self._home,
            proxy_port=subject.proxy_port,
            configured={subject.description.name: commands} if commands else {},
            servers=[mask(command.text) for command in self._configured if command.is_server],
            settings=[self.workspace.relative(path) or path for path in self.settings.paths],
            variables=self._variables,
            links=links_in_home(self._home),
            state=list(map(os.path.realpath, subject.state)),
            declared=list(map(os.path.realpath, subject.declared)),
            outputs=self._outputs,
            repository=self.git.repository,
            on_terminal=os.isatty(0),
            configured_variables=self._configured_variables,
        )

    def _own_files(self, top: str) -> RecordPaths:
        """Where the run's record, state and output are, as far as that may be in its repository."""
        subject = self._subject
        described = (state.path for state in subject.description.state if state.path[:1] not in "/~$")
        in_project = [os.path.join(folder, path) for path in described for folder in (self.root, top)]
        named = [*subject.records, *subject.state, *subject.declared, *self._outputs]
        return RecordPaths([*named, *in_project, *(f"{path}/*" for path in in_project)], self.root)

    def _project_folders(self) -> list[str]:
        top = self.git.repository.top if self.git.repository else self.root
        return [self.root, *(str(above) for above in Path(self.root).parents if above.is_relative_to(top))]

    def _settings_readers(self, user: UserSettings) -> dict[str, Reader]:
        store = self.git.repository.stores[0] if self.git.repository else os.path.join(self.root, ".git")
        readers: dict[str, Reader] = {path: user.read for path in user.files() if not path.endswith(".md")}
        return readers | {os.path.join(store, "config"): self.git.read_config}

    def _holds_conversation(self, path: str) -> bool:
        whole = os.path.join(self.root, path)
        return whole in self.records or (whole in self._logs and path not in self.git.tracked)
