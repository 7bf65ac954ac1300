"""Variables that programs need in order to work under the witnesses as they do without them."""

from collections.abc import Iterable, Mapping

from firsthand_reconciler.openings import Adjustment

# AddressSanitizer reads both, so a command that sets one for itself still works.
FOR_THE_TRACER = tuple(
    Adjustment(name, "detect_leaks=0", "a sanitizer's check for leaks cannot work under a tracer")
    for name in ("ASAN_OPTIONS", "LSAN_OPTIONS")
)


def for_maven(proxy_port: int) -> Adjustment:
    """The last option is for Maven 3.9 and later."""
    options = [
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={proxy_port}" for scheme in ("http", "https")
    ]
    options.append("-Daether.connector.http.useSystemProperties=true")
    return Adjustment("MAVEN_OPTS", " ".join(options), "Maven obeys no proxy variable")


def adjusted(environ: Mapping[str, str], adjustments: Iterable[Adjustment]) -> dict[str, str]:
    """Each comes after what the user has set, where it wins."""
    changed = dict(environ)
    for each in adjustments:
        changed[each.variable] = f"{changed.get(each.variable, '')} {each.added}".lstrip()
    return changed
