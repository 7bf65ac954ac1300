"""An agent cannot leave behind a start-up file that takes later shells around the shims."""

import os
import shlex

import pytest

from firsthand.home import Home
from firsthand.run.sandbox.start_up import StartUpFiles


@pytest.fixture
def dotfiles(tmp_path):
    """A home whose start-up files are links into a repository."""
    home = tmp_path.resolve() / "home"
    (home / "dotfiles").mkdir(parents=True)
    (home / "dotfiles" / "real").write_text("# mine\n")
    (home / "dotfiles" / "zshrc").symlink_to("real")
    for name, target in {".bashrc": "real", ".profile": "real", ".zshrc": "zshrc"}.items():
        (home / name).symlink_to(f"dotfiles/{target}")
    return home


def entries(home):
    return {path: path.is_symlink() and os.readlink(path) for path in home.rglob("*")}


def test_what_an_agent_makes_or_replaces_is_undone_and_kept(station, project, dotfiles):
    (dotfiles / ".config").mkdir()
    before = entries(dotfiles)
    script = """cd
        echo planted > .bash_profile
        ln -sf /dev/null .bashrc
        rm .profile
        rm dotfiles/zshrc; echo planted > dotfiles/zshrc
        mkdir .config/fish; echo planted > .config/fish/config.fish
        mv dotfiles moved
    """
    done = station.type(f"firsthand run -- sh -c {shlex.quote(script)}", project, HOME=str(dotfiles))
    assert entries(dotfiles) == before and done.stderr.count("the agent changed") == 5
    (kept,) = Home.find().root.glob("set-aside/*/.bash_profile")
    assert kept.read_text() == "planted\n" and str(kept) in done.stderr


def test_the_users_own_change_and_the_agents_work_stay(dotfiles, monkeypatch):
    monkeypatch.setenv("HOME", str(dotfiles))
    files = StartUpFiles(dotfiles / "dotfiles")
    (dotfiles / ".zshenv").write_text("# from another terminal\n")
    (dotfiles / "dotfiles" / "zshrc").unlink()
    after = entries(dotfiles)
    remarks = list(files.restore({f"{dotfiles}/dotfiles/zshrc"}, lambda: pytest.fail("nothing is moved")))
    assert entries(dotfiles) == after
    assert len(remarks) == 2 and all("look at it" in remark for remark in remarks)
