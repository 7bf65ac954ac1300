"""Generated work for a harness to do."""

import shlex
import sys
import sysconfig
import tarfile
from pathlib import Path

SUITE = "pytest, 960 tests"
_TEST_MODULE = """import difflib, json, random, re, sqlite3
import pytest

@pytest.mark.parametrize("seed", range(10))
def test_diff(seed):
    old = [str(n) for n in random.Random(seed).choices(range(200), k=1500)]
    assert difflib.SequenceMatcher(None, old, old[::-1][:700] + old[700:], autojunk=False).ratio() > 0.5

@pytest.mark.parametrize("seed", range(5))
def test_file(seed, tmp_path):
    rows = [{{"id": n, "name": f"row {{n}} of {module}"}} for n in range(1000 + seed)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    assert len(re.findall("row", (tmp_path / "rows.json").read_text())) == len(rows)

def test_query():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (n)")
    database.executemany("INSERT INTO t VALUES (?)", [(n,) for n in range(5000)])
    assert database.execute("SELECT count(*) FROM t").fetchone() == (5000,)
"""


def make_suite(scratch):
    """The pytest suite's folder and command."""
    (tests := scratch / "tests").mkdir()
    for module in range(60):
        (tests / f"test_{module}.py").write_text(_TEST_MODULE.format(module=module))
    return tests, f"{shlex.quote(sys.executable)} -m pytest -q --basetemp ../pytest-temp"


def make_workloads(scratch):
    """Each workload's folder and command."""
    tests, pytest = make_suite(scratch)
    files, large = scratch / "files", scratch / "large"
    for folder in (files, large):
        folder.mkdir()
    library = Path(sysconfig.get_path("stdlib"))
    sources = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    with tarfile.open(scratch / "library.tar", "w") as archive:
        for path in sources:
            archive.add(path, path.relative_to(library))
    for folder in range(500):
        (large / str(folder)).mkdir()
        for name in range(100):
            (large / str(folder) / f"{name}.txt").write_text(f"{folder} {name}\n")
    workloads = {
        SUITE: (tests, pytest),
        "pytest, a single test": (tests, f"{pytest} test_0.py::test_query"),
        f"untar and delete {len(sources):,} files": (
            files,
            "mkdir x && tar -xf ../library.tar -C x && rm -r x",
        ),
        "start 500 processes": (files, "for n in $(seq 500); do /bin/true; done"),
    }
    return workloads, {"empty workspace": files, "50,000 files": large}
