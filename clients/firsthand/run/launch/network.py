"""The variables that lead a harness, and the commands that it starts, to the proxy."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from firsthand.run.witness.proxy.roots import HARNESS_VARIABLES

# Every way to write "this machine". A server on 0.0.0.0 is also called by that address.
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "0.0.0.0", "::")
_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY")
_BUNDLES = (*HARNESS_VARIABLES, "GIT_SSL_CAINFO")
# Some AWS libraries refuse to work when this is set, and the others fall back on one of the rest.
_ONLY_IF_SET = "AWS_CA_BUNDLE"


def network_settings(settings: Mapping[str, object]) -> dict[str, str]:
    """Those of a harness's variables that choose a proxy or certificate authorities."""
    names = (*_PROXIES, "NO_PROXY", *_BUNDLES)
    return {name: str(value) for name, value in settings.items() if name.upper() in names}


def sandbox_variables(environ: Mapping[str, str], proxy_url: str, bundle: Path) -> dict[str, str]:
    """Everything but loopback goes through the proxy."""
    proxies = dict.fromkeys(_PROXIES, proxy_url) | {"NO_PROXY": ",".join(_LOOPBACK)}
    return _in_both_cases(proxies) | _bundles(environ, bundle)


def open_variables(
    environ: Mapping[str, str], proxy_url: str, bundle: Path, witnessed: Iterable[str]
) -> dict[str, str]:
    """Without a sandbox only HTTPS goes through the proxy, and the user's exceptions stay if they safely can."""
    hosts = list(witnessed)
    written = (environ.get("no_proxy") or environ.get("NO_PROXY") or "").replace(",", " ").split()
    kept = [entry for entry in written if not _exempts_any(entry, hosts)]
    proxies = {"HTTPS_PROXY": proxy_url, "NO_PROXY": ",".join(dict.fromkeys([*kept, *_LOOPBACK]))}
    if len(kept) < len(written):
        # What was exempt must not now go to the user's own proxy. Ours still obeys the whole list.
        proxies |= dict.fromkeys(_PROXIES, proxy_url)
    return _in_both_cases(proxies) | _bundles(environ, bundle)


def _exempts_any(entry: str, hosts: Iterable[str]) -> bool:
    """By the loosest reading that any client has: as the end of a name."""
    ending = entry.lower().lstrip("*.").partition(":")[0]
    return entry == "*" or (bool(ending) and any(host.endswith(ending) for host in hosts))


def _bundles(environ: Mapping[str, str], bundle: Path) -> dict[str, str]:
    return {name: str(bundle) for name in _BUNDLES if name != _ONLY_IF_SET or name in environ}


def _in_both_cases(variables: dict[str, str]) -> dict[str, str]:
    """Harnesses differ in which spelling wins."""
    return variables | {name.lower(): value for name, value in variables.items()}
