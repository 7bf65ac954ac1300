import shlex
from contextlib import ExitStack

import pytest

from firsthand.home import Home
from firsthand.run.launch.planning import planned
from firsthand.run.witness.proxy.routes import choose

PROXY = "http://127.0.0.1:9"


class Launch:
    def __init__(self, plan):
        self.plan = plan
        self.argv, self.environ = plan.bind(PROXY)

    def reaches(self, url, **headers):
        """Where the proxy sends a request for `url`."""
        assert url.startswith(PROXY)
        path, _, query = url.removeprefix(PROXY).partition("?")
        return str(choose(self.plan.routing.routes(), path, headers).target(path, query))

    def last(self, prefix):
        return [word for word in self.argv if word.startswith(prefix)][-1].removeprefix(prefix).strip('"')

    @property
    def key_destinations(self):
        return {key.upstream for key in self.plan.routing.provider_keys()}


@pytest.fixture
def launch(tmp_path):
    def launch(command, files=None, environ=None, **options):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "project").mkdir(exist_ok=True)
        environ = {"HOME": str(tmp_path), **(environ or {})}
        planning = planned(
            shlex.split(command), environ, tmp_path / "project", Home(tmp_path / "state"), **options
        )
        return Launch(stack.enter_context(planning))

    with ExitStack() as stack:
        yield launch
