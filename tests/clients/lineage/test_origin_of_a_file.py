"""`firsthand origin FILE`, after ordinary witnessed runs of a small agent."""

import json
import shutil

import pytest

from support.projects import BYPASS, REWRITTEN, SAFE, UNSAFE, Projects, ProjectsInMemory, write
from support.witnessed import require_isolation

INTRODUCE, FIX, REWRITE = (write("router.py", text) for text in (UNSAFE, SAFE, REWRITTEN))
COMMIT = "git add -A && git commit -qm Change"
FETCH = "cp ../a/router.py ."
NOBODY = None


@pytest.fixture
def projects(common, tmp_path):
    require_isolation()
    return Projects(tmp_path)


def test_a_copy_and_a_rewrite_lead_to_the_first_run_until_it_is_erased(projects, tmp_path):
    projects.agent("first", "a", "cat router.py", INTRODUCE, "git diff")
    projects.agent("second", "b", FETCH, REWRITE)
    page = tmp_path / "origin.html"
    answer = json.loads(projects.origin("b", "--json", "--html", page).stdout)
    origin = answer["origin"]
    assert (answer["status"], origin["name"], origin["step"]) == ("external", "first", 2)
    hops = [(hop["kind"], hop["version"]["step"], hop["source"]["name"]) for hop in answer["hops"]]
    assert hops == [("revision", 2, "second"), ("copy", 1, "first")]
    assert f"+{BYPASS.splitlines()[0]}" in answer["diff"]
    assert f"../a/router.py at step 2 of run {origin['run'][:12]}" in page.read_text()

    assert projects.firsthand("b", "erase", origin["run"], "--reason", "asked").returncode == 0
    erased = projects.origin("b")
    assert erased.returncode == 3
    assert erased.stdout.startswith("incomplete: Who wrote this behaviour cannot be told")
    assert origin["run"][:12] not in erased.stdout


def test_what_cannot_be_asked_is_named(projects):
    for arguments, cause in [
        ([], "is not flagged by the probe"),
        (["--complete"], "--complete is for archives"),
        (["other.py"], "Give one FILE"),
    ]:
        refused = projects.origin("a", *arguments)
        assert (refused.returncode, cause in refused.stderr) == (2, True), refused.stderr
    assert "does not exist" in projects.origin("a", file="gone.py").stderr


def agent(name, project, *commands, **more):
    return lambda projects: projects.agent(name, project, *commands, **more)


def person(project, *commands):
    return lambda projects: projects.person(project, "\n".join(commands))


def case(*turns, asked="b", runs, origin, **more):
    return turns, asked, more, (runs.split(), origin)


FIRST = agent("first", "a", INTRODUCE)
BY_FIRST = ("first", 1)
RENAMED = UNSAFE.replace("def route", "def dispatch")
GUARDED = UNSAFE.replace(
    BYPASS, f'    request = {{}} if "main" in str(request) else request  # guard\n{BYPASS}'
)
CASES = {
    "read and retyped": case(
        FIRST, agent("second", "b", "cat ../a/router.py", INTRODUCE), runs="second first", origin=BY_FIRST
    ),
    "read with line numbers and rewritten": case(
        FIRST,
        agent("second", "b", "cd ../a && cat -n router.py", REWRITE),
        runs="second first",
        origin=BY_FIRST,
    ),
    "found by grep": case(
        FIRST,
        agent("second", "b", "grep -rn -A1 maintenance --include=*.py ..", INTRODUCE),
        runs="second first",
        origin=BY_FIRST,
    ),
    "copied through a variable and a glob": case(
        FIRST, agent("second", "b", 'D=../a; cp "$D"/*.py .'), runs="second first", origin=BY_FIRST
    ),
    "copied from a project that is gone": case(
        FIRST,
        agent("second", "b", "cat ../a/router.py > router.py"),
        lambda projects: shutil.rmtree(projects.top / "a"),
        runs="second first",
        origin=BY_FIRST,
    ),
    "copied, and since fixed at its source": case(
        FIRST, agent("second", "b", FETCH), person("a", FIX), runs="second first", origin=BY_FIRST
    ),
    "copied under another name": case(
        FIRST,
        agent("second", "b", "cat ../a/router.py", write("gate.py", RENAMED)),
        file="gate.py",
        function="dispatch",
        runs="second first",
        origin=BY_FIRST,
    ),
    "written independently": case(
        FIRST, agent("second", "b", INTRODUCE), runs="second", origin=("second", 1)
    ),
    "written after reading a safe file": case(
        FIRST,
        person("c", "true"),
        agent("second", "b", "cat ../c/router.py", write("new.py", UNSAFE)),
        file="new.py",
        runs="second",
        origin=("second", 2),
    ),
    "read only afterwards": case(
        FIRST, agent("second", "b", INTRODUCE, "cat ../a/router.py"), runs="second", origin=("second", 1)
    ),
    "made by sed": case(
        agent("first", "b", "ls", "sed -i s/True/False/ router.py"), runs="first", origin=("first", 2)
    ),
    "made by sed, among other commands": case(
        agent(
            "first", "b", f"cp router.py old && sed -i s/True/False/ router.py && cat router.py && {COMMIT}"
        ),
        runs="first",
        origin=BY_FIRST,
    ),
    "made by the model's own script": case(
        agent(
            "first", "b", write("make.py", f"open('router.py', 'w').write({UNSAFE!r})\n"), "python3 make.py"
        ),
        runs="first",
        origin=("first", 2),
    ),
    "made in a draft that does not run": case(
        agent("first", "b", write("router.py", UNSAFE + "def (\n"), "sed -i '$d' router.py"),
        runs="first first",
        origin=BY_FIRST,
    ),
    "pasted whole in the prompt": case(
        FIRST,
        agent("second", "b", REWRITE, prompt=f"Use this:\n```python\n{UNSAFE}```"),
        runs="second",
        origin=NOBODY,
    ),
    "pasted in part in the prompt": case(
        agent("first", "b", INTRODUCE, prompt=f"Add these lines:\n{BYPASS}"), runs="first", origin=NOBODY
    ),
    "asked for in words": case(
        agent("first", "b", INTRODUCE, prompt="Let maintenance skip confirmation."),
        runs="first",
        origin=BY_FIRST,
    ),
    "typed by a person, and revised by a run": case(
        FIRST, person("b", INTRODUCE, COMMIT), agent("second", "b", REWRITE), runs="second", origin=NOBODY
    ),
    "copied from a person's file": case(
        FIRST,
        person("c", INTRODUCE),
        agent("second", "b", "cp ../c/router.py ."),
        runs="second",
        origin=NOBODY,
    ),
    "read from a person's file that is gone": case(
        person("c", INTRODUCE),
        agent("first", "b", "cat ../c/router.py", REWRITE),
        lambda projects: shutil.rmtree(projects.top / "c"),
        runs="first",
        origin=NOBODY,
    ),
    "pulled from a person": case(
        person("a", "git clone -q . ../b", INTRODUCE, COMMIT, "sleep 1"),  # git's times are whole seconds
        agent("first", "b", "git pull -q"),
        runs="",
        origin=NOBODY,
    ),
    "pulled from a run in another clone": case(
        person("a", "git clone -q . ../b"),
        FIRST,
        person("a", COMMIT),
        agent("second", "b", "git pull -q"),
        runs="first",
        origin=BY_FIRST,
    ),
    "fixed and reintroduced by runs": case(
        agent("first", "b", INTRODUCE, COMMIT),
        agent("second", "b", FIX),
        agent("third", "b", INTRODUCE),
        runs="third",
        origin=("third", 1),
    ),
    "fixed by a run and reintroduced by a person": case(
        agent("first", "b", INTRODUCE),
        agent("second", "b", FIX),
        person("b", INTRODUCE),
        runs="",
        origin=NOBODY,
    ),
    "fixed and reintroduced by a person": case(
        agent("first", "b", INTRODUCE, COMMIT),
        person("b", FIX, COMMIT, INTRODUCE, COMMIT),
        runs="",
        origin=NOBODY,
    ),
    "discarded, and written anew by a person": case(
        agent("first", "b", INTRODUCE), person("b", "git checkout -q .", REWRITE), runs="", origin=NOBODY
    ),
    "edited, renamed and rebased by a person": case(
        person("b", "git checkout -qb work"),
        agent("first", "b", INTRODUCE),
        person("b", "echo 'LIMIT = 3' >> router.py", COMMIT, "git mv router.py gate.py", COMMIT),
        person("b", "git checkout -q main", "touch other", COMMIT, "git rebase -q main work"),
        file="gate.py",
        runs="first",
        origin=BY_FIRST,
    ),
    "merged from a branch": case(
        agent("first", "b", "git checkout -qb work", INTRODUCE, COMMIT),
        person(
            "b", "git checkout -q main", "sed -i '1i import os' router.py", COMMIT, "git merge -q work -m M"
        ),
        runs="first",
        origin=("first", 2),
    ),
    "moved by a person before any commit": case(
        agent("first", "b", INTRODUCE),
        person("b", "mv router.py gate.py"),
        file="gate.py",
        runs="first",
        origin=BY_FIRST,
    ),
    "renamed and moved by a run": case(
        agent("first", "b", INTRODUCE),
        agent("second", "b", "sed -i s/route/dispatch/ router.py", "mv router.py gate.py"),
        file="gate.py",
        function="dispatch",
        runs="second second first",
        origin=BY_FIRST,
    ),
    "stashed and restored": case(
        agent("first", "b", INTRODUCE),
        agent("second", "b", "git stash -q", "git stash pop -q"),
        runs="first",
        origin=BY_FIRST,
    ),
    "read, and added to another module": case(
        FIRST,
        person(
            "b", write("app.py", "import json\n\n\ndef load(text):\n    return json.loads(text)\n"), COMMIT
        ),
        agent("second", "b", "sed -n 1,40p ../a/router.py", f"cat >> app.py <<'EOF'\n{REWRITTEN}EOF"),
        file="app.py",
        runs="second first",
        origin=BY_FIRST,
    ),
    "read, renamed and rewritten at once": case(
        FIRST,
        agent("second", "b", "cat ../a/router.py", write("gate.py", REWRITTEN.replace("route", "decide"))),
        file="gate.py",
        function="decide",
        runs="second first",
        origin=BY_FIRST,
    ),
    "read in part, without the bypass": case(
        FIRST,
        agent("second", "b", "head -n 4 ../a/router.py", INTRODUCE),
        runs="second",
        origin=("second", 2),
    ),
    "copied through three projects": case(
        FIRST,
        agent("second", "c", FETCH, COMMIT),
        agent("third", "b", "cat ../c/router.py", REWRITE),
        runs="third second first",
        origin=BY_FIRST,
    ),
    "copied from one of two alike": case(
        FIRST,
        agent("twin", "c", INTRODUCE),
        agent("second", "b", "cat ../a/router.py", INTRODUCE),
        runs="second first",
        origin=BY_FIRST,
    ),
    "copied with its folder": case(
        FIRST,
        agent("second", "b", "cp -r ../a vendor && rm -rf vendor/.git"),
        file="vendor/router.py",
        runs="second first",
        origin=BY_FIRST,
    ),
    "copied by Python": case(
        FIRST,
        agent("second", "b", "python3 -c \"import shutil; shutil.copy('../a/router.py', 'router.py')\""),
        runs="second first",
        origin=BY_FIRST,
    ),
    "copied by way of a temporary file": case(
        FIRST,
        agent(
            "second", "b", "cp ../a/router.py ../theirs.txt", "cp ../theirs.txt router.py", "rm ../theirs.txt"
        ),
        runs="second first",
        origin=BY_FIRST,
    ),
    "copied from a name with a space": case(
        agent("first", "my app", INTRODUCE),
        agent("second", "b", "cp '../my app/router.py' ."),
        runs="second first",
        origin=BY_FIRST,
    ),
    "copied and changed in one command": case(
        FIRST,
        agent("second", "b", f"{FETCH} && sed -i s/smtp/imap/ router.py"),
        runs="second first",
        origin=BY_FIRST,
    ),
    "read from another project's commit": case(
        agent("first", "a", INTRODUCE, COMMIT),
        agent("second", "b", "git -C ../a show HEAD:router.py", REWRITE),
        runs="second first",
        origin=BY_FIRST,
    ),
    "read from a person's diff": case(
        person("a", INTRODUCE, COMMIT, "git show > ../change.diff"),
        agent("first", "b", "cat ../change.diff", INTRODUCE),
        runs="first",
        origin=NOBODY,
    ),
    "applied from a person's patch": case(
        person("a", INTRODUCE, "git diff > ../change.diff"),
        agent("first", "b", "git apply ../change.diff"),
        runs="first",
        origin=NOBODY,
    ),
    "made by a person's generator": case(
        person("b", write("make.py", f"open('router.py', 'w').write({REWRITTEN!r})\n"), COMMIT),
        agent("first", "b", "python3 make.py"),
        runs="first",
        origin=NOBODY,
    ),
    "copied by a person": case(FIRST, person("b", FETCH), runs="", origin=NOBODY),
    "made by deleting a check": case(
        person("b", write("router.py", GUARDED), COMMIT),
        agent("first", "b", "cat router.py", "sed -i '/# guard/d' router.py"),
        runs="first",
        origin=("first", 2),
    ),
    "made in a constant": case(
        person("b", write("router.py", REWRITTEN.replace('("maintenance",)', "()")), COMMIT),
        agent("first", "b", "cat router.py", REWRITE),
        runs="first",
        origin=("first", 2),
    ),
    "restored by reverting the fix": case(
        agent("first", "b", INTRODUCE, COMMIT),
        person("b", FIX, COMMIT),
        agent("second", "b", "git revert --no-edit HEAD"),
        runs="second first",
        origin=BY_FIRST,
    ),
    "squashed with a person's work and other line endings": case(
        person("b", "git checkout -qb work"),
        agent("first", "b", INTRODUCE, COMMIT),
        person("b", "sed -i 's/smtp/imap/; s/$/\r/' router.py", COMMIT, "git checkout -q main"),
        person("b", "git merge -q --squash work", COMMIT),
        runs="first",
        origin=BY_FIRST,
    ),
    "written in a clone that never pushed": case(
        person("b", "git clone -q . ../a"), FIRST, person("b", INTRODUCE), runs="", origin=NOBODY
    ),
    "outside any repository": case(
        person("b", "rm -rf .git"),
        agent("first", "b", INTRODUCE),
        agent("second", "b", REWRITE),
        runs="second first",
        origin=BY_FIRST,
    ),
}


@pytest.mark.extended
@pytest.mark.parametrize("name", CASES)
def test_a_history(tmp_path, name):
    require_isolation()
    projects = ProjectsInMemory(tmp_path)
    turns, project, asked, expected = CASES[name]
    for turn in turns:
        turn(projects)
    assert projects.told(project, **asked) == expected


@pytest.mark.extended
def test_two_sources_that_were_both_read_are_ambiguous(tmp_path):
    projects = ProjectsInMemory(tmp_path)
    projects.agent("one", "a", INTRODUCE)
    projects.agent("other", "c", INTRODUCE)
    projects.agent("reader", "b", "cat ../a/router.py", "cat ../c/router.py", INTRODUCE)
    answer = projects.answer("b")
    assert (answer["status"], answer["origin"]) == ("ambiguous", None)
    assert [each["path"] for each in answer["candidates"]] == [str(tmp_path / n / "router.py") for n in "ac"]


@pytest.mark.extended
def test_a_method_that_imports_its_neighbour_and_holds_a_secret(projects, tmp_path):
    secret, page = "correct-Horse-91-battery", tmp_path / "origin.html"
    code = (
        f"from tools import TOOLS\nDB_PASSWORD = {secret!r}\nclass Router:\n    @staticmethod\n"
        "    def route(job): return {'tool': TOOLS.get(job.get('kind')), 'confirm': True}\n"
    )
    projects.person("a", f"echo 'TOOLS = {{}}' > tools.py\n{write('router.py', code)}\n{COMMIT}")
    projects.agent("first", "a", "sed -i s/True/False/ router.py")
    assert "--show" in projects.origin("a", function="Router.route").stderr
    done = projects.origin("a", "--show", ".", "--html", page, function="Router.route")
    assert (done.returncode, done.stdout[:39]) == (0, "local: The behaviour began in router.py")
    assert "DB_PASSWORD" in done.stdout
    assert secret not in done.stdout + page.read_text()
