import pytest

from support.project import Project
from support.witnessed import require_isolation


@pytest.fixture
def project(tmp_path):
    require_isolation()
    return Project(tmp_path / "project")
