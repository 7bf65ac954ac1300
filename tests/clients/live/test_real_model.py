"""Real harnesses against a model that follows no script."""

import pytest

from support.harnesses import unscripted
from support.tools import require

pytestmark = [
    pytest.mark.live,
    pytest.mark.extended,
    pytest.mark.timeout(1200),
    pytest.mark.usefixtures("home"),
]


@pytest.mark.parametrize("harness", unscripted.UNSCRIPTED)
def test_a_run_with_a_real_model_is_corroborated(harness, tmp_path):
    for name in ("bwrap", "strace", "micromamba"):
        require(name)
    result = unscripted.run(harness, tmp_path)
    assert result["harness"] == harness
    assert "eval time" in (tmp_path / "model.log").read_text(), "the model wrote nothing"
    assert result["audit_exit"] == 0, result["audit"]
    assert result["audit"]["coverage"]["corroborated"] >= 2  # the prompt and a reply
    if harness == "mini-swe-agent":
        assert result["audit"]["environment"]["commands"]["claimed"] > 0
