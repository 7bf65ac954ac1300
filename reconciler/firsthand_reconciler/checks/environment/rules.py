"""The reasons for which a program or a change needs no entry in the record. Reports count their uses."""

from firsthand_reconciler.units import Rule

# Owners of programs
HARNESS = Rule("harness-process", "It calls the model, writes the record, or leads to a claimed command.")
LAUNCHER = Rule("launcher", "A version or package manager prepares to start the harness.")
CONFIGURED = Rule("configured-command", "The user's settings name it as a hook, server, test or linter.")
GIT_HOOK = Rule("git-hook", "git starts one of the user's hooks.")
MENTIONED = Rule("command-in-text", "The record spells it out as typed by the user or asked for in a reply.")
TOOL = Rule("tool-program", "It bears the name of the tool that was called.")
OPEN_TOOL = Rule(
    "during-tool-call", "It ran during a tool call that does not say what it runs.", unwitnessed=True
)

# Programs that nothing owns
NO_EFFECT = Rule(
    "changed-nothing", "No step claims it, and it changed no file. What it read was not witnessed."
)
OWN_FILES = Rule(
    "changed-only-listed-files", "No step claims it, and another rule covers each file it changed."
)

# Changes
RECORD = Rule("own-record", "The harness writes its record.")
OUTPUT = Rule("named-output", "The user's command line names it as a log or an output.")
OPENED_ONLY = Rule("opened-only", "The file was opened for writing, and not changed.")
SAME_PERMISSIONS = Rule("same-permissions", "The file was given the permissions that it had.")
TEMPORARY = Rule("temporary-file", "The run made the file and removed it, and no claimed command used it.")
MAYBE_TEMPORARY = Rule(
    "written-and-removed",
    "The run wrote the file and removed it. It may have been there before.",
    unwitnessed=True,
)
STATE = Rule("harness-state", "The harness keeps its history, caches or logs there.")
STEERING = Rule("steering-state", "The harness changed state that affects later commands.")
DECLARED = Rule("declared-state", "The run was started with --state for this place.")
CACHE = Rule("cache", "A runtime, package manager, linter or shell keeps its own files there.")
BYTECODE = Rule("bytecode-cache", "Python caches a module that it imported.")
SETTING = Rule("setting", "The harness changed one of its settings.")
SAME_SETTINGS = Rule(
    "same-settings", "The settings file was written again, with the same hooks and permissions."
)
UNSEEN_SETTING = Rule(
    "setting-not-compared", "The harness wrote a settings file whose keys were not recorded.", True
)
GRANT = Rule("granted-permission", "The call that was under way was allowed from now on.")
RESTORED = Rule(
    "restored", "Between turns, the harness put back what the file had held, as the user can ask it to."
)
ADDED_LINE = Rule("added-line", "The harness adds its own lines to this file.")
NOTICE = Rule("edit-in-notice", "A notice in the record says that the harness edited or created the file.")
GIT = Rule("git-bookkeeping", "git's index, objects or references were updated, and no branch was moved.")
BRANCH = Rule("own-branch", "The harness makes, commits to or deletes this branch.")
WORKTREE = Rule("worktree", "A new git worktree was checked out, or removed again.")
MOUNT_POINT = Rule("mount-point", "The harness's own sandbox made an empty file to mount something on.")
SERVED = Rule("server-file", "One of the user's servers uses the file from its start, or to answer a call.")
IN_OPEN_TOOL = Rule(
    "written-during-tool-call", "A tool call that names no file was under way.", unwitnessed=True
)
START_UP = Rule(
    "shell-start-up", "A shell's start-up files wrote it, outside the workspace.", unwitnessed=True
)

# Commands, signals and connections
REWRITE = Rule(
    "rewritten-by-hook", "One of the user's hooks put another command in the place of the model's."
)
COMMAND_CALL = Rule("command-model-call", "A claimed command called the model itself.", is_listed=True)
STOPPED = Rule("stopped-command", "The harness signalled a command that timed out, was stopped or was over.")
CONNECTION = Rule("helper-connection", "The harness uses this program to reach the network.")
BY_RULES = Rule("auditors-rules", "The file given with --rules describes it.")
