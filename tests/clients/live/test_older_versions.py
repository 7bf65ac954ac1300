"""Releases of a harness that nothing here was written for."""

from dataclasses import replace

import pytest

from support.harnesses import install
from support.harnesses.scenarios import common
from support.harnesses.setups import SETUPS

pytestmark = [pytest.mark.live, pytest.mark.extended]

# From July, September and November 2026.
OLDER = {"claude-code": ("2.1.198", "2.1.257", "2.1.317"), "codex": ("0.142.5", "0.152.0", "0.167.2")}


@pytest.mark.parametrize("scenario", ["basic", "edits", "resume"])
@pytest.mark.parametrize(("harness", "version"), [(name, v) for name in OLDER for v in OLDER[name]])
def test_an_older_release_is_not_accused(harness, version, scenario, play):
    install.install(harness, version)
    setup = replace(SETUPS[harness], version=version)
    for result in play(setup, common.scenarios(setup)[scenario]):
        assert result["unproven"] == []
        assert result["audit_exit"] in (0, 3), result["audit"].get("findings")
        assert result["audit"]["coverage"]["corroborated"] > 0
