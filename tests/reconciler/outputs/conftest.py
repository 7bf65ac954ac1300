import pytest

from support.witnessed import require_isolation


@pytest.fixture
def workspace(tmp_path):
    require_isolation()
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"
