import os
import shutil
import subprocess

from firsthand.run.sandbox import apparmor, probe
from support.tools import PROJECT


def test_the_advice_is_commands_that_install_the_shipped_profile(tmp_path, monkeypatch):
    programs = {
        "bwrap": "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
        "sudo": f'echo "$@" >> {tmp_path}/asked; if [ $1 = tee ]; then {shutil.which("cat")} > {tmp_path}/profile; fi',
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "restriction").write_text("1\n")
    monkeypatch.setattr(apparmor, "_RESTRICTION", tmp_path / "restriction")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("PATH", str(tmp_path))
    subprocess.run(["/bin/sh", "-ec", probe(trace=False).sandbox.advice.partition("\n")[2]], check=True)
    installed = "/etc/apparmor.d/firsthand-bwrap"
    assert (tmp_path / "asked").read_text() == f"tee {installed}\napparmor_parser -r {installed}\n"
    written = (tmp_path / "profile").read_text().replace(str(tmp_path.resolve()), "/usr/bin")
    assert "userns," in written and (PROJECT / "deploy/apparmor/firsthand-bwrap").read_text().endswith(
        written
    )
    (tmp_path / "restriction").write_text("0\n")
    assert "AppArmor" not in probe(trace=False).sandbox.advice
