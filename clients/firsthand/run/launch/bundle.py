"""The one file of certificate authorities that a harness and its commands are told to trust."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from firsthand.run.launch.plan import Plan
from firsthand.run.witness.proxy import roots
from firsthand_proto.text import decode_text

# The bundle's variables override these files' own setting, so the bundle must hold what that names.
_TOOL_SETTINGS = (
    *("/etc/gitconfig", "~/.gitconfig", "~/.config/git/config", ".git/config"),
    *("/etc/pip.conf", "~/.config/pip/pip.conf", "~/.pip/pip.conf"),
)
_NAMES_A_FILE = re.compile(r'^[ \t]*(?:sslcainfo|cert)[ \t]*=[ \t]*"?([^"\r\n]+)', re.I | re.M)
_MAX_SETTINGS_BYTES = 1 << 20


def write_bundle(plan: Plan, run_authority: bytes) -> None:
    """Writes the user's own authorities, or else the system's, and the run's."""
    environ = plan.harness_environ
    named = roots.named_files(environ)
    replaces_system = environ.get("SSL_CERT_FILE") in named
    certificates = [] if replaces_system else list(roots.certificates_in(roots.system_file()))
    for file, variable in named.items():
        if not (found := list(roots.certificates_in(file))):
            raise roots.no_certificate(variable, file)
        certificates += found
    for file in filter(os.path.isfile, _tools_files(plan)):
        certificates += roots.certificates_in(file)
    plan.bundle.write_bytes("".join(dict.fromkeys(certificates)).encode() + run_authority)


def _tools_files(plan: Plan) -> Iterator[str]:
    yield from (plan.environ.get(name, "") for name in ("GIT_SSL_CAINFO", "PIP_CERT"))
    for path in filter(os.path.isfile, map(plan.path, _TOOL_SETTINGS)):
        with suppress(OSError), path.open("rb") as settings:
            text = decode_text(settings.read(_MAX_SETTINGS_BYTES), "replace")
            yield from (str(plan.path(file.strip())) for file in _NAMES_A_FILE.findall(text))
