"""The product as a user gets it: installed away from the checkout."""

import os
import subprocess
import sys

import pytest

from support.tools import PROJECT, loopback_only, require

UV = [sys.executable, "-m", "uv", "--quiet", "--no-config"]


def wheel(folder):
    subprocess.run(
        [*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, PROJECT], check=True
    )
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of a repository with the working tree's files, so that uncommitted work is tested too."""
    git = [
        require("git"),
        f"--git-dir={folder / 'firsthand.git'}",
        "-c",
        "user.name=test",
        "-c",
        "user.email=t@invalid",
    ]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    for step in (["add", "--all"], ["commit", "--quiet", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, f"--work-tree={PROJECT}", *step], check=True, cwd=PROJECT)
    return f"git+file://{folder / 'firsthand.git'}"


@pytest.mark.extended
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_from_an_installation(source, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([*UV, "venv", "--python", sys.executable, venv], check=True)
    constraints = ["--constraint", PROJECT / "constraints.txt"]
    subprocess.run([*UV, "pip", "install", "--python", venv, *constraints, source(tmp_path)], check=True)

    def installed(*arguments):
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        command = loopback_only([venv / "bin" / "firsthand", *arguments])
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    demo = installed("demo")
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "corroborated" in demo.stdout.lower()
    assert installed("audit", "last", "--html", "report.html").returncode == 1
    assert "contradicted" in (tmp_path / "report.html").read_text().lower()
    assert installed("--help").returncode == 0  # it imports every command
