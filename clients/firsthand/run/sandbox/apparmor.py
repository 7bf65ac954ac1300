"""Ubuntu 24.04 and later let an ordinary user's program use a user namespace only if its profile says so."""

import os
import shlex
from pathlib import Path

_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_INSTALLED = "/etc/apparmor.d/firsthand-bwrap"
# AppArmor lets bubblewrap make the namespace, and refuses the first thing that it does there.
_SYMPTOMS = ("setting up uid map: Permission denied", "Failed RTM_NEWADDR: Operation not permitted")


def is_cause_of(failure: str) -> bool:
    """Whether that restriction explains what bubblewrap said."""
    try:
        return _RESTRICTION.read_text().strip() == "1" and os.geteuid() != 0
    except OSError:  # some kernels show it to root only
        return any(symptom in failure for symptom in _SYMPTOMS)


def profile(bwrap: str) -> list[str]:
    """The lines of a profile that grants this program user namespaces, and confines it no further."""
    return [
        "abi <abi/4.0>,",
        "include <tunables/global>",
        f'profile firsthand-bwrap "{bwrap}" flags=(unconfined) {{',
        "  userns,",
        "}",
    ]


def advice(bwrap: str) -> str:
    """What to type, a command on each line after the first."""
    lines = shlex.join(profile(os.path.realpath(bwrap)))
    return (
        "AppArmor keeps it from using user namespaces. These two commands allow that to bubblewrap alone:\n"
        f"printf '%s\\n' {lines} | sudo tee {_INSTALLED}\n"
        f"sudo apparmor_parser -r {_INSTALLED}"
    )
