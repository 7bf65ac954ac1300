"""Who gets a line, with a real tracer and real git. A result has each line's run, or a dash."""

import pytest

from firsthand.git.blaming import Blamer
from firsthand.git.repository import Repository
from support.blamed import COMMIT, MEANWHILE, Project, shell
from support.witnessed import require_isolation

THREE = "printf 'one = 1\\ntwo = 2\\nthree = 3\\n' > a.py"
extended = pytest.mark.extended


@pytest.fixture
def project(tmp_path):
    require_isolation()
    return Project(tmp_path / "project", THREE)


def test_commands_and_generators_write_lines_and_each_has_its_step(project):
    project.agent("A", "sed -i s/2/22/ a.py", "ls", "seq 5 6 >> a.py; seq 2 > new.txt")
    assert [line.step and line.step.number for line in project.lines("a.py")] == [None, 1, None, 3, 3]
    assert (project.blame("new.txt"), project.blame("a.py", "HEAD")) == ("A A", "- - -")
    project.person(f"{COMMIT}; sed -i s/22/23/ a.py")
    assert (project.blame("a.py"), project.blame("a.py", "HEAD")) == ("- - - A A", "- A - A A")


def test_a_person_edits_the_same_file_while_a_command_runs(project):
    project.agent(
        "A",
        f"{MEANWHILE}; sleep 0.2; seq 70 71 >> a.py",
        f"seq 80 80 >> a.py; sleep 0.2; {MEANWHILE}",
        f"{MEANWHILE}; echo 'last = 9' >> a.py",
        meanwhile=["echo early = 4 >> a.py", "sed -i '$a late = 5' a.py", "echo close = 6 >> a.py"],
    )
    assert project.blame("a.py") == "- - - - A A A - - A"


def test_git_brings_lines_and_writes_none(project):
    project.person(
        f"git checkout -qb side; echo picked = 4 >> a.py; {COMMIT}; echo shown = 1 > b.py; {COMMIT}\n"
        "git checkout -q main; sed -i '1i stashed = 0' a.py; git stash -q"
    )
    patch = "--- /dev/null\n+++ b/c.py\n@@ -0,0 +1 @@\n+patched = 1\n"
    project.agent(
        "A",
        "git cherry-pick -n side~; git commit -qm again",
        "git stash pop && echo 'own = 5' >> a.py",
        "git show side:b.py > b.py",
        f"git apply <<END\n{patch}END",
    )
    assert [project.blame(path) for path in ("a.py", "b.py", "c.py")] == ["- - - - - A", "-", "A"]


def test_a_move_keeps_the_lines_as_they_were(project):
    project.person("mkdir lib; echo 'mine = 1' > lib/b.py; echo 'draft = 1' > c.py")
    project.agent(
        "A",
        "echo 'four = 4' >> a.py",
        "git mv a.py d.py",
        "mv lib pkg",
        "echo 'more = 2' >> pkg/b.py",
        "mv c.py e.py && echo 'more = 3' >> e.py",
    )
    for _ in ("on the disk", "committed"):
        assert [project.blame(path) for path in ("d.py", "pkg/b.py", "e.py")] == ["- - - A", "- A", "- A"]
        project.person(f"{COMMIT} --allow-empty")


def test_what_a_person_types_again_is_theirs(project):
    project.agent(
        "A", "printf 'def f():\\n    work()\\n    return None\\n\\n' >> a.py", "sed -i '1a x = 1' a.py"
    )
    project.person("printf 'def g():\\n    work()\\n    return None\\n\\nx = 1\\n' >> a.py; cp a.py copy.py")
    assert project.blame("a.py") == "- A - - A A A A - - - - -"
    assert set(project.blame("copy.py").split()) == {"-"}
    project.person(f"{COMMIT}; sed -i 2d a.py; {COMMIT}; sed -i '1a x = 1' a.py")
    assert set(project.blame("copy.py").split()) == {"-"}
    assert project.blame("a.py") == "- - - - A A A A - - - - -"


def test_discarded_work_gives_no_lines_away(project):
    project.agent(
        "A",
        "echo 'gone = 1' > b.py",
        "rm b.py",
        "printf '\\ndef f():\\n    return None\\n' >> a.py",
    )
    project.person(
        "git checkout a.py; printf '\\ndef g():\\n    return None\\n' >> a.py; echo 'gone = 1' > b.py"
    )
    assert (project.blame("a.py"), project.blame("b.py")) == ("- - - - - -", "-")


def test_clones_worktrees_and_subfolders_are_one_repository_and_a_lookalike_is_not(project, tmp_path):
    project.person(f"mkdir sub; git mv a.py sub; {COMMIT}; git worktree add -q ../tree")
    project.agent("A", "echo 'four = 4' >> a.py", inside="../tree/sub")
    project.person("cd ../tree; sed -i s/1/11/ sub/a.py; git commit -qam work")
    project.person(
        "git merge -q --squash tree; git commit -qm all; git worktree remove ../tree; git branch -qD tree"
    )
    project.person("git clone -q --no-local . ../clone; git clone -q --depth 2 file://$PWD ../shallow")
    Project(tmp_path / "other", "cp -r ../project/sub .")
    results = [project.blame(f"../{folder}/sub/a.py") for folder in ("project", "clone", "shallow", "other")]
    assert results == ["- - - A", "- - - A", "- - - A", "- - - -"]


def test_line_endings_secrets_and_large_files(project):
    project.person(f"printf 'one = 1\\r\\ntwo = 2' > crlf.py; seq 60000 > large.txt; {COMMIT}")
    project.agent(
        "A",
        "printf '\\r\\nthree = 3\\r\\n' >> crlf.py",
        "sed -i 2s/2/two/ large.txt",
        "sed -i 3s/3/three/ large.txt",
        "echo 'DB_PASSWORD=hunter22hunter22' >> a.py",
    )
    project.person("git -c core.autocrlf=true commit -qam work")
    assert (project.blame("crlf.py"), project.blame("a.py")) == ("- - A", "- - - A")
    written = {line.number: line.step.number for line in project.lines("large.txt") if line.run}
    assert written == {2: 2, 3: 3}


@extended
def test_of_two_attempts_the_one_that_was_taken_gets_the_lines_they_share(project):
    project.person("git worktree add -q ../first; git worktree add -q ../second")
    project.agent("A", "printf 'import os\\nfast = 1\\nway = 1\\n' >> a.py", inside="../first")
    project.agent("B", "printf 'import os\\nslow = 1\\n' >> a.py", inside="../second")
    project.person("cd ../first; sed -i 1d a.py; git commit -qam work; cd ../project; git merge -q first")
    assert project.blame("a.py") == "- - A A A"


@extended
def test_a_run_cannot_have_written_what_was_committed_before_it(project):
    project.person("echo 'four = 4' >> a.py; GIT_COMMITTER_DATE='2020-01-01T00:00Z' git commit -qam fix")
    project.person("sleep 1; git worktree add -q ../old HEAD~")
    project.agent("A", "echo 'four = 4' >> a.py", inside="../old")
    assert (project.blame("a.py"), project.blame("../old/a.py")) == ("- - - -", "- - - A")
    project.person("cd ../old; GIT_COMMITTER_DATE='2020-01-01T00:00Z' git commit -qam backdated")
    assert project.blame("../old/a.py") == "- - - A"


@extended
def test_a_worktree_that_the_run_makes_and_a_file_that_it_empties_for_a_while(project):
    project.person("echo 'mine = 1' > b.py")
    project.agent(
        "A",
        "git worktree add -q .trees/one",
        "cd .trees/one && echo 'four = 4' >> a.py && git commit -qam work",
        "git worktree remove .trees/one; git merge -q one; rm b.py",
        "printf 'mine = 1\\nown = 2\\n' > b.py",
    )
    assert (project.blame("a.py"), project.blame("b.py")) == ("- - - A", "- A")


@extended
def test_a_hook_that_formats_at_the_agents_commit_writes_for_the_run(project):
    project.person(
        "printf '#!/bin/sh\\nsed -i s/=4/=\\\\ 4/ a.py; git add a.py\\n' > .git/hooks/pre-commit\n"
        "chmod +x .git/hooks/pre-commit"
    )
    project.agent("A", "echo 'four =4' >> a.py", COMMIT)
    assert [(line.text, line.step.number) for line in project.lines("a.py") if line.run] == [("four = 4", 2)]


@extended
def test_without_git_and_with_a_new_file_that_a_person_renames(tmp_path):
    project = Project(tmp_path / "project", THREE, git=False)
    project.agent("A", "echo 'four = 4' >> a.py; printf 'a = 1\\nb = 2\\nc = 3\\n' > new.py")
    assert project.blame("a.py") == "- - - A"
    project.person(f"mv new.py 'nëw \"name\".py'; sed -i '1i z = 0' n*.py; git init -q; {COMMIT}")
    assert (project.blame("a.py"), project.blame('nëw "name".py')) == ("- - - A", "- A A A")


@extended
def test_a_generator_of_more_files_than_the_witness_looks_at_in_a_turn(project):
    project.agent("A", "mkdir out; for n in $(seq 450); do seq $n $((n + 1)) > out/$n.txt; done")
    assert {project.blame(f"out/{number}.txt") for number in (1, 250, 450)} == {"A A"}


@extended
def test_runs_that_only_remove_are_contributors(project):
    project.person(f"echo 'test = 1' > test.py; {COMMIT}")
    work = "sed -i 2d a.py; git rm -q test.py; printf '\\0\\1' > data.bin"
    project.agent("thrown away", work)
    project.person("git reset -q --hard; rm data.bin")
    project.agent("A", work)
    project.person(COMMIT)
    blamer = Blamer(project, Repository(project.folder))
    old, new = shell(project.folder, "git rev-parse HEAD~ HEAD").split()
    for path in ("a.py", "test.py", "data.bin"):
        assert blamer.contributors(path, old, new) == [project.runs["A"]]
