"""The proxy of one run, and the variables that lead a harness to it."""

from collections.abc import Sequence

from firsthand.run.launch.plan import Plan
from firsthand.run.local_secrets import local_secrets
from firsthand.run.witness.follower import Traffic
from firsthand.run.witness.proxy import Proxy
from firsthand.run.witness.proxy.tunnels import Adviser
from firsthand.sdk.inbox import Inbox
from firsthand.sdk.opened import OpenRun
from firsthand_proto.events import Standing
from firsthand_reconciler.secrets.sightings import SightingWriter

# Every way to write "this machine". A server on 0.0.0.0 is also called by that address.
_LOOPBACK = "127.0.0.1,localhost,::1,0.0.0.0,::"


def make_proxy(
    run: OpenRun, plan: Plan, traffic: Traffic, allow_hosts: Sequence[str], on_refusal: Adviser | None = None
) -> Proxy:
    """The model witness, not yet listening."""
    return Proxy(
        run.chain(Standing.MODEL),
        plan.routing.routes(),
        keys=plan.routing.provider_keys(),
        allow_hosts=[*allow_hosts, *plan.login_hosts],
        on_refusal=on_refusal,
        bodies=SightingWriter(run.chain(Standing.MODEL), local_secrets(plan)),
        inbox=Inbox(run.chain(Standing.HARNESS)).receive,
        observe=traffic.observe,
        environ=plan.environ,
    )


def proxy_variables(plan: Plan, proxy: Proxy, *, sandboxed: bool) -> dict[str, str]:
    """What to add to the harness's environment, once the proxy listens."""
    url = proxy.url
    if sandboxed:
        changes = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "ALL_PROXY": url, "NO_PROXY": _LOOPBACK}
    elif any(name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY") for name in plan.environ):
        # The user's own proxy cannot reach ours.
        direct = plan.environ.get("no_proxy") or plan.environ.get("NO_PROXY")
        changes = {"NO_PROXY": direct if direct == "*" else ",".join(filter(None, (direct, _LOOPBACK)))}
    else:
        changes = {}
    return changes | {name.lower(): value for name, value in changes.items()}
