"""What a user asks to have opened, in options or in a project's settings."""

from dataclasses import dataclass
from enum import StrEnum


class Group(StrEnum):
    """The words after --allow."""

    PACKAGES = "packages"
    GIT = "git"
    SSH_AGENT = "ssh-agent"


@dataclass(frozen=True)
class Wishes:
    """As the user wrote them. `resolve` turns them into openings."""

    groups: tuple[Group, ...] = ()
    hosts: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    sockets: tuple[str, ...] = ()
    published: tuple[int, ...] = ()
