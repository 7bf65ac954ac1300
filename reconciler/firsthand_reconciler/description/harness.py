"""A whole `harness.toml`, the part of it that an auditor may add, and what an audit knows from both."""

from dataclasses import dataclass, field

from firsthand_reconciler.description.conversation import Argument, Cut, Sentence, SideCall, Wrapper
from firsthand_reconciler.description.environment import (
    AddedLine,
    Branch,
    Connection,
    Executable,
    Folder,
    Notices,
    Refusal,
    Repeats,
    Results,
    Rewrite,
    Setting,
    Settings,
    Shell,
    State,
    Stopped,
    Tool,
    Variable,
)
from firsthand_reconciler.description.hosts import Network
from firsthand_reconciler.description.launching import Program, RecordFiles
from firsthand_reconciler.description.outputs import Output
from firsthand_reconciler.description.statements import Alias, Stated
from firsthand_reconciler.description.table import Table


class Habits(Table, frozen=True):
    """What an honest harness does beside its record. A file given to `audit --rules` holds just this."""

    state: tuple[State, ...] = ()
    setting: tuple[Setting, ...] = ()
    added_line: tuple[AddedLine, ...] = ()
    branch: tuple[Branch, ...] = ()
    connection: tuple[Connection, ...] = ()
    variable: tuple[Variable, ...] = ()
    executable: tuple[Executable, ...] = ()
    folder: tuple[Folder, ...] = ()
    stopped: tuple[Stopped, ...] = ()
    rewrite: tuple[Rewrite, ...] = ()
    refusal: tuple[Refusal, ...] = ()
    wrapper: tuple[Wrapper, ...] = ()
    sentence: tuple[Sentence, ...] = ()
    cut: tuple[Cut, ...] = ()
    argument: tuple[Argument, ...] = ()
    side_call: tuple[SideCall, ...] = ()
    output: Output = Output()
    alias: tuple[Alias, ...] = ()


class Outline(Table, frozen=True, forbid_unknown_fields=False):
    """The parts of a description by which a harness and its hosts are told from the others."""

    name: str = ""
    program: Program | None = None
    network: Network = Network()


class Description(Habits, frozen=True):
    """All that is known about one harness, apart from how to read its record."""

    name: str = ""  # empty for an agent of the user's own
    title: str = "the agent"
    about: str = ""  # what a user should know, for the manual
    program: Program | None = None  # None for a format that no particular program writes
    record: RecordFiles = RecordFiles()
    network: Network = Network()
    stated: Stated = Stated()
    settings: Settings = Settings()
    tool: tuple[Tool, ...] = ()
    shell: Shell = Shell()
    results: Results = Results()
    repeats: Repeats = Repeats()
    notices: Notices = Notices()


@dataclass(frozen=True)
class Rules:
    """An auditor's own additions to a description, and the file that they came from."""

    habits: Habits
    file: str
    sha256: str


@dataclass(frozen=True)
class Knowledge:
    """What an audit knows about the harness of one run.

    Checks consult `rules` only for what would otherwise be unexplained, so rules never excuse a finding.
    """

    described: Description = field(default_factory=Description)
    rules: Habits = field(default_factory=Habits)
    version: str | None = None  # of the launched program, never from its record
    launched: bool = False  # false for a program that only borrows the described format

    @property
    def is_own_agent(self) -> bool:
        """No described program was launched, so the manual's contract for own agents applies."""
        return not self.launched or self.described.program is None

    @property
    def is_tested(self) -> bool:
        """A described program, at a version that its description was checked against."""
        program = self.described.program
        return program is not None and self.version in program.tested

    @property
    def is_untested(self) -> bool:
        """A described program, at a version that is unknown or was not tried."""
        return not self.is_own_agent and not self.is_tested
