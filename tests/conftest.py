import pytest
from hypothesis import HealthCheck, settings

from support.tools import CORPUS, missing

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_runtest_setup(item: pytest.Item):
    if item.get_closest_marker("corpus") and not CORPUS.is_dir():
        missing("the corpus (FIRSTHAND_TEST_CORPUS)")
