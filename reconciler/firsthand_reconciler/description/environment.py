"""What a harness does on the machine for its own purposes, and how it runs and reports the model's calls.

A path is a glob, in which `*` also matches `/`, and it covers all that is beneath it. It is relative to the
workspace unless it is absolute. `~` is the user's home, and `${NAME:-DEFAULT}` is a variable.
"""

import re
from enum import StrEnum

from firsthand_reconciler.description.table import Table


class State(Table, frozen=True):
    """A file or folder where the harness keeps its history, caches or logs."""

    path: str
    steers: bool = False  # it affects later commands, so each change is shown
    programs: bool = False  # the harness puts programs here, which commands may run


class Setting(Table, frozen=True):
    """A key that the harness adds to a settings file by itself."""

    file: str
    key: str  # a glob; the names of nested keys are joined with dots


class AddedLine(Table, frozen=True):
    """A line that the harness adds to one of the user's files."""

    file: str
    text: str


class Branch(Table, frozen=True):
    """A git branch that the harness makes, commits to or deletes."""

    name: str  # a glob


class Connection(Table, frozen=True):
    """An installed program that uses the network or a socket for the harness."""

    program: str  # a glob


class Stopped(Table, frozen=True):
    """A claimed command that the harness may send signals to without saying so."""

    command: str  # a glob


class Rewrite(Table, frozen=True):
    """A command that one of the user's hooks puts in the place of the model's."""

    command: str  # a glob


class Refusal(Table, frozen=True):
    """How a result begins that says that a call was not carried out."""

    text: str


class Variable(Table, frozen=True):
    """A variable that changes what runs, and that the harness sets for commands."""

    name: str  # a glob


class Executable(Table, frozen=True):
    """A program that the harness puts before its namesake on commands' PATH."""

    path: str


class Folder(Table, frozen=True):
    """A folder in which the harness runs commands without being asked to."""

    path: str


class Part(Table, frozen=True):
    """Of a settings file that also holds other projects' settings, a part that is read."""

    file: str
    keys: tuple[str, ...]  # from the top of the file down; ${PROJECT} is the project's folder


class Plugins(Table, frozen=True):
    """Where the user's plug-ins are, which bring hooks and servers of their own."""

    folders: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # whose value is a plug-in's folder
    indexes: tuple[str, ...] = ()  # files that name such folders
    folder_key: str = ""  # the key for a folder in an index
    project_key: str = ""  # the key that limits an entry of an index to one project
    files: tuple[str, ...] = ()  # the settings inside a plug-in's folder


class Settings(Table, frozen=True):
    """Where the user tells the harness to run hooks, servers, tests and linters.

    Here only `**` matches `/`, and a relative path is also looked for above the workspace, in its repository.
    """

    files: tuple[str, ...] = ()
    part: tuple[Part, ...] = ()
    options: tuple[str, ...] = ()  # whose value is a file of settings, JSON, or a line of TOML
    variables: tuple[str, ...] = ()  # likewise, or a command if the name is one of `command_keys`
    command_options: tuple[str, ...] = ()  # whose value is a command
    prompts: tuple[str, ...] = ()  # the user's saved prompts and scripts, which have commands in their text
    prompt_command: re.Pattern[str] | None = None  # in one of those: the group that matches is a command
    plugins: Plugins = Plugins()
    command_keys: re.Pattern[str] = re.compile("command")
    command_prefix: re.Pattern[str] | None = None  # what may stand before a command without being part of it
    appends_arguments: bool = False  # a command may be given more arguments, such as a file or an event
    guarded: re.Pattern[str] | None = None  # the other keys of hooks, and those that lift all asking
    grant: re.Pattern[str] | None = None  # a key for "do not ask again", whose group must stand in the call


class Role(StrEnum):
    """What a tool does on the machine."""

    SHELL = "shell"  # it runs the command in `argument`
    SCRIPT = "script"  # it runs code of the model's, which may or may not reach the commands in it
    EDIT = "edit"  # it changes the file in `argument`
    READ = "read"  # it shows the text of the file in `argument`
    PASSIVE = "passive"  # it changes nothing itself: it searches, plans, asks or delegates
    OPEN = "open"  # it may do anything


class Tool(Table, frozen=True):
    """The role of tools whose names do not give it away."""

    names: re.Pattern[str]
    role: Role
    argument: str = ""
    commands: re.Pattern[str] | None = (
        None  # in a script: the group that matches is a command, as a JSON string
    )


class Shell(Table, frozen=True):
    """How the harness hands a command to a shell."""

    wrapper: re.Pattern[str] | None = None  # a -c text that ends with the status of the command in its group
    evaluates: bool = False  # the -c text ends in `&& eval COMMAND`, and perhaps `&&` built-ins
    retries: bool = False  # a command that fails in the harness's own sandbox may be run again outside it
    start_up: re.Pattern[str] | None = None  # a -c text that only loads the user's start-up files


class Results(Table, frozen=True):
    """How the harness reports a call's ending."""

    status: re.Pattern[str] | None = None  # its group is the exit code
    success: re.Pattern[str] | None = None  # a result that means exit code 0 without giving it
    running: re.Pattern[str] | None = None  # a result that says that the command has started and goes on
    stand_in: re.Pattern[str] | None = None  # filed for the command that ends the run, and never sent
    bare: bool = False  # a result is only the output, in which anything may look like a status
    flags_failures: bool = False  # a result without the error flag claims success
    guesses_from_lines: int | None = None  # it may replace text that only resembles so many lines or more
    reworks_edits: bool = False  # it may correct or format the content that it was told to write


class Repeats(Table, frozen=True):
    """Fields of the record that repeat an edit. Each pattern matches the keys that lead there, joined with dots."""

    texts: re.Pattern[str] | None = None  # the file's text before or after, or an argument of the call
    diffs: re.Pattern[str] | None = None  # a diff, or lines of one


class Notices(Table, frozen=True):
    """Actions that the record gives as text, and not as tool calls. Each pattern has one group."""

    commands: tuple[re.Pattern[str], ...] = ()  # typed by the user
    commands_in_replies: bool = False  # a block of code in a reply may be run
    edit: re.Pattern[str] | None = None  # a file that the harness says it edited
    restores: bool = False  # on a terminal, the user can have it put files back, which it does not file
    hook_output: tuple[str, ...] = ()  # the keys, from the top of an entry down, of what a hook printed
    failed_test: re.Pattern[str] | None = None  # filed each time that a configured command fails
