"""The hosts that a harness talks to, and which of their paths carry no conversation."""

import re

from firsthand_reconciler.description.table import Table


class Host(Table, frozen=True):
    """The proxy ends this host's TLS, and records its requests whole unless `paths` describes them."""

    name: str  # `{aws}` or `{gcp}` in it stands for each region of that cloud
    paths: tuple[re.Pattern[str], ...] = ()  # for logins, settings and telemetry; each matches a whole path
    shared: bool = False  # other programs use it too, so it is witnessed only in this harness's runs
    when: str | None = None  # it is witnessed only if the harness has this variable


class Network(Table, frozen=True):
    """How a harness reaches its provider."""

    follows_proxy: bool = False  # it obeys HTTPS_PROXY and the CA variables, so its https URLs are left alone
    host: tuple[Host, ...] = ()
