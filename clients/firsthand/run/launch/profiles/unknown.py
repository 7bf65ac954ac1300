"""Any other command."""

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.settings import read_dotenv


def prepare(plan: Plan) -> None:
    """Routes the providers whose libraries an agent may use."""
    dotenv = read_dotenv(plan.cwd / ".env")
    for provider in providers.ALL:
        # Our variables would hide a .env file's from a program that loads it. But a key from the
        # environment never goes where a file in the project says, as the program may not load it at all.
        settings = plan.environ if provider.has_key(plan.environ) else {**dotenv, **plan.environ}
        if provider in providers.MAIN or provider.has_key(settings) or provider.configured_url(settings):
            plan.route(provider, settings)
