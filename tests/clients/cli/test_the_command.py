"""What holds for every command."""

import json
import os
import pty
import subprocess
import sys

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand.cli import root
from firsthand.cli.output import one_line, plain
from support.tools import FIRSTHAND


@pytest.mark.parametrize("name", root.list_commands(click.Context(root)))
def test_help_has_an_example(name):
    command = root.get_command(click.Context(root), name)
    text = command.get_help(click.Context(command, info_name=name))
    assert f"firsthand {name}" in text


def test_a_failure_to_check_exits_2_without_a_traceback(cli, tmp_path):
    (tmp_path / "file").touch()
    for arguments, environment in [
        (["no-such-command"], {}),
        (["audit", "--no-such-flag"], {}),
        (["runs"], {"FIRSTHAND_SERVER": "ftp://127.0.0.1"}),
        (["runs"], {"FIRSTHAND_HOME": str(tmp_path / "file" / "home")}),
        (["writers", "list", "--database", "postgresql://user:hunter2@[/broken"], {}),
    ]:
        result = cli(*arguments, env={**os.environ, **environment})
        assert (result.returncode, result.stdout) == (2, "")
        assert not any(word in result.stderr for word in ("Traceback", "internal error", "hunter2")), (
            result.stderr
        )


def test_bash_completes_commands_and_options():
    script = f"""eval "$({FIRSTHAND} completion bash)"
        COMP_WORDS=(firsthand ver); COMP_CWORD=1; _firsthand_completion {FIRSTHAND}
        COMP_WORDS=(firsthand audit --str); COMP_CWORD=2; _firsthand_completion {FIRSTHAND}
        echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == [
        "verify",
        "verify-timestamp",
        "--strict",
    ]


@pytest.mark.parametrize(
    ("terminal", "no_color", "coloured"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_colour_is_for_terminals_without_no_color(terminal, no_color, coloured):
    reading, writing = pty.openpty() if terminal else os.pipe()
    script = "from firsthand.cli.output import say; say('x', colour='red')"
    subprocess.run([sys.executable, "-c", script], stdout=writing, env={"NO_COLOR": no_color}, check=True)
    assert (b"\x1b" in os.read(reading, 100)) == coloured
    os.close(reading)
    os.close(writing)


@given(st.text(st.characters(max_codepoint=0x2100) | st.just("\ud83d")))
def test_no_text_can_steer_a_terminal(text):
    assert not set(plain(text)) & set("\x1b\r\x07\x08\x9b\u202e\ud83d")
    assert len(one_line(text).splitlines()) <= 1


@pytest.mark.extended
@pytest.mark.parametrize(
    ("arguments", "ratios"),
    [
        (["ingest", "--events", 100], ["ratio_to_copy", "ratio_to_trigger_table"]),
        (["latency", "--events", 5], ["ratio_to_insert"]),
        (["fleet", "--events", 20, "--runs", 4], ["ratio_to_one_run"]),
        (["growth", "--rows", 20], ["ingest_ratio", "read_ratio", "memory_ratio"]),
    ],
)
def test_bench_reports_its_ratios_and_leaves_nothing(common, cli, arguments, ratios):
    def everything():
        return common.count(), common.sql(
            "SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles ORDER BY 1"
        )

    before = everything()
    figures = json.loads(
        cli("bench", *arguments, "--rounds", 1, "--json", "--database", common.database).stdout
    )
    assert all(figures[ratio] > 0 for ratio in ratios)
    assert everything() == before
