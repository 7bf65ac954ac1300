"""Short runs of the fault suite."""

import json
import subprocess
import sys

import pytest

from support.tools import PROJECT, require


def suite(*options):
    require("faketime")
    argv = [sys.executable, "-m", "benchmarks.faults", *options]
    done = subprocess.run(argv, cwd=PROJECT, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_one_fault_of_each_kind_loses_nothing():
    code, result = suite("--faults", "13")
    assert code == 0, result
    assert len(result["faults"]) == 12 and result["acknowledged"] > 0


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_a_power_cut_loses_nothing_that_only_the_spool_held():
    code, result = suite("--only", "cut_power", "--faults", "2")
    assert code == 0 and result["only_spooled_at_power_cuts"] > 0, result


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_the_suite_notices_a_spool_that_skips_its_fsync():
    code, result = suite("--only", "cut_power", "--faults", "3", "--without-fsync")
    assert code == 1 and result["lost"] > 0


@pytest.mark.extended
@pytest.mark.timeout(900)
@pytest.mark.parametrize("database", ["standby", "patroni"])
def test_a_fail_over_under_load_loses_nothing(database):
    if database == "patroni":
        require("patroni"), require("etcd")
    code, result = suite("--database", database, "--only", "fail_over", "--faults", "1")
    assert code == 0 and result["faults"] == {"fail_over": 1}, result


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_the_suite_notices_what_an_asynchronous_standby_loses():
    code, result = suite("--database", "asynchronous")
    assert code == 1 and result["lost"] > 0
