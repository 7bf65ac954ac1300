"""The hosts whose TLS the proxy ends in one run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from yarl import URL

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.witness.proxy import WitnessedHost
from firsthand_reconciler.description.hosts import Host
from firsthand_reconciler.harnesses.registry import harnesses

# A certificate authority cannot be constrained by a pattern, and all of amazonaws.com would be far too much.
_AWS_REGIONS = """
    af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-south-2
    ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5 ap-southeast-6 ap-southeast-7
    ca-central-1 ca-west-1 eu-central-1 eu-central-2 eu-north-1 eu-south-1 eu-south-2 eu-west-1 eu-west-2
    eu-west-3 il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1 us-east-1 us-east-2 us-gov-east-1
    us-gov-west-1 us-west-1 us-west-2
"""
_GCP_REGIONS = """
    asia-east1 asia-east2 asia-northeast1 asia-northeast3 asia-south1 asia-southeast1 australia-southeast1
    europe-central2 europe-north1 europe-southwest1 europe-west1 europe-west2 europe-west3 europe-west4
    europe-west6 europe-west8 europe-west9 me-central1 me-central2 me-west1 northamerica-northeast1
    southamerica-east1 us-central1 us-east1 us-east4 us-east5 us-south1 us-west1 us-west4
"""
# For each cloud: its regions, and the variables in which a user may name a newer one.
_CLOUDS = {
    "{aws}": (_AWS_REGIONS, ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_REGION_NAME")),
    "{gcp}": (_GCP_REGIONS, ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION", "VERTEXAI_LOCATION")),
}
_REGION = re.compile(r"[a-z]+(?:-[a-z]+)+-?\d+")


def witnessed_hosts(plan: Plan) -> list[WitnessedHost]:
    """Every known model host, the user's own base URLs, and the hosts that harnesses describe."""
    environ = plan.harness_environ
    described: defaultdict[tuple[str, int], list[re.Pattern[str]]] = defaultdict(list)
    for host in _known_hosts(plan):
        for name in _in_each_region(host.name, environ):
            described[name, 443] += host.paths
    for address in plan.routing.https_hosts:
        described.setdefault(address, [])
    upstream = plan.routing.chosen_upstream
    return [WitnessedHost(name, port, tuple(paths), upstream) for (name, port), paths in described.items()]


def _known_hosts(plan: Plan) -> Iterator[Host]:
    yield from (Host(URL(provider.url).raw_host or "") for provider in providers.ALL if provider.url)
    yield from map(Host, providers.CLOUD_HOSTS)
    # The agent may start any other harness.
    for name, harness in harnesses().items():
        for host in harness.outline.network.host:
            is_switched_on = host.when is None or plan.is_on(host.when)
            if is_switched_on and (name == plan.harness or not host.shared):
                yield host


def _in_each_region(name: str, environ: Mapping[str, str]) -> list[str]:
    for mark, (regions, variables) in _CLOUDS.items():
        if mark in name:
            chosen = filter(_REGION.fullmatch, (environ.get(variable, "") for variable in variables))
            return [name.replace(mark, region) for region in {*regions.split(), *chosen}]
    return [name.lower()]
