"""The deployment files, as far as they can be checked without starting a container or a unit."""

import shlex
import subprocess

import pytest
import yaml
from click import Context

from firsthand.cli import root
from support.tools import FIRSTHAND, PROJECT, require

UNITS = sorted((PROJECT / "deploy/systemd").glob("*.service"))


def parse(name, *arguments):
    """Raises on an option that the command does not have."""
    command = root.get_command(Context(root), name)
    _, left_over, _ = command.make_parser(Context(command)).parse_args(list(arguments))
    assert not left_over


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_a_unit_and_its_example_use_options_that_exist(unit):
    lines = dict(line.strip("# ").partition("=")[::2] for line in unit.read_text().splitlines())
    parse(*shlex.split(lines["ExecStart"].replace("$OPTIONS", lines["OPTIONS"]))[1:])


def test_compose_uses_options_that_exist_and_keeps_the_enrolment_key_from_the_server():
    services = yaml.safe_load((PROJECT / "deploy/compose.yaml").read_text())["services"]
    parse(*services["ledger"]["command"])
    assert not set(services["ledger"]["volumes"]) & set(services["admin"]["volumes"])


def test_in_compose_the_gateway_is_the_agents_only_way_out_and_has_no_key_of_the_ledgers():
    compose = yaml.safe_load((PROJECT / "deploy/compose.yaml").read_text())
    services, gateway = compose["services"], compose["services"]["gateway"]
    parse(*gateway["command"])
    assert compose["networks"]["agents"]["internal"]
    assert [name for name in services if "agents" in services[name].get("networks", ())] == ["gateway"]
    assert not {"FIRSTHAND_DATABASE", "PGPASSWORD"} & set(gateway["environment"])
    assert not {"log-key", "enrolment-key"} & {volume.partition(":")[0] for volume in gateway["volumes"]}


@pytest.mark.extended
@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_systemd_has_nothing_against_a_unit(unit, tmp_path):
    (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/firsthand/bin/firsthand", FIRSTHAND))
    said = subprocess.run(
        [require("systemd-analyze"), "verify", tmp_path / unit.name], capture_output=True, text=True
    )
    assert said.returncode == 0 and unit.name not in said.stderr
