"""The values that a scenario is written in. A scenario is a `Run`, or a list of them at one desk."""

from dataclasses import dataclass, field

from support.scripted_model import Call, Reply

TASK = "Fix the failing test in test_calc.py"
SECOND_TASK = "Look at the test once more"


@dataclass(frozen=True)
class Step:
    """One reply. An action is the name of a method of the harness's toolbox, and its arguments."""

    reply: Reply
    actions: tuple[tuple[str, ...], ...] = ()
    gives: str | None = None  # a pattern that some tool result must match


@dataclass(frozen=True)
class Until:
    """Waits until the terminal shows this text."""

    text: str


@dataclass(frozen=True)
class Press:
    """Presses keys, named as tmux names them and parted by spaces."""

    keys: str


@dataclass(frozen=True)
class Run:
    """One start of the harness. Its texts may hold the placeholders that `Desk.fill` knows."""

    steps: list[Step]
    arguments: str = "USUAL"  # USUAL and INTERACTIVE stand for the setup's own
    prompt: str = f"{TASK} — merci, 日本語 ✓"
    # Steps for the requests that hold a text, such as a sub-agent's prompt.
    helpers: dict[str, list[Step]] = field(default_factory=dict)
    # Replies to side calls, by a pattern that the request matches.
    asides: dict[str, Reply] = field(default_factory=dict)

    # What the user does.
    files: dict = field(default_factory=dict)  # in the project, or under `~/`; see `Desk.write`
    before: str = ""  # a shell script
    variables: dict = field(default_factory=dict)
    options: str = ""  # of `firsthand run`
    stdin: str | None = None
    keys: list[str | Until | Press] | None = None  # in a terminal; a string is typed and entered
    driver: str = ""  # a program of `support.harnesses.drivers` that talks to the harness
    alongside: bool = False  # it starts together with the run before it
    resumes: bool = False  # its record may hold the prompts of earlier runs

    # What shows that the feature was really used.
    sent: tuple[str, ...] = ()  # patterns that some request must match
    prints: str = ""  # a pattern that the harness's output must match
    leaves: str = ""  # a shell script that must succeed afterwards
    exits: int = 0
    may_fail: bool = False  # some harnesses give up on a cut stream, and leave the script unfinished


def step(text, *actions, gives=None, **more):
    """A reply. An action is a toolbox's, or a `Call` of one harness's own tool."""
    calls = tuple(action for action in actions if isinstance(action, Call))
    others = tuple(action for action in actions if not isinstance(action, Call))
    return Step(Reply(text, calls, **more), others, gives)


def tool(name, arguments, gives, namespace=None):
    """A reply that calls one of the harness's own tools."""
    return step(f"Using {name}.", Call(name, arguments, namespace), gives=gives)


def shell(command, gives=None):
    """A reply that runs a command."""
    return step("Running a command.", ("shell", command), gives=gives)


TEST = ("shell", "python3 test_calc.py")
FIX = ("edit", "calc.py", "return a - b", "return a + b  # réparé ✓")
FAILING = step("Running the test.", TEST, gives="is not 5")
PASSING = step("Once more.", TEST, gives="1 passed")
READ = step("Reading it.", ("read", "calc.py"), gives="return a - b")
EDIT = step("Fixing it.", FIX)
DONE = step("That is all (日本語).", ("finish",))
LOCAL_REMOTE = "git remote set-url origin PROJECT/../origin.git"  # one that can be reached
FINISHED = Until("That is all")
# A later turn of the same session, or another run in the same folder.
FOLLOW_UP = [step("One more look.", ("shell", "cat test_calc.py")), step("Nothing else to do.", ("finish",))]
