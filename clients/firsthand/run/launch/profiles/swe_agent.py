"""SWE-agent's configuration, and its trajectories."""

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.settings import merged, read_dotenv, read_yaml, text_at
from firsthand.run.witness.follower import Earlier, RecordPlace

_BASE_URL = "--agent.model.api_base"


def prepare(plan: Plan) -> None:
    """Finds its base URL and its output folder."""
    command = plan.command
    config = merged(*(read_yaml(plan.path(path)) for path in command.values("--config")))
    dotenv = command.value("--env_var_path") or text_at(config, "env_var_path") or ".env"
    plan.route_all({**read_dotenv(plan.path(dotenv)), **plan.environ})

    def routed(url: str) -> str:
        return plan.routing.via(url, providers.KEYS, main=True, source=_BASE_URL) or url

    configured = text_at(config, "agent", "model", "api_base")
    if command.has(_BASE_URL):
        command.change([_BASE_URL], routed)
    elif (
        configured and routed(configured) != configured and not command.append(_BASE_URL, routed(configured))
    ):
        plan.cannot_route("SWE-agent's configuration has a base URL, and a script starts it")

    output = plan.path(command.value("--output_dir") or text_at(config, "output_dir") or "trajectories")
    plan.state.append(output)
    plan.record = RecordPlace(output, ("**/*.traj",), Earlier.OVERWRITTEN, session_pattern="(.*)")
