"""The package mirrors that the user has configured, in variables and in their own and the system's files.

A project's files are never read for this: a clone or an agent could name any host there.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from firsthand.run.openings.asking import Asker
from firsthand.run.openings.endpoints import Endpoint
from firsthand_proto.text import decode_text
from firsthand_reconciler.description.launching import expand

_MAX_BYTES = 1 << 20
_URL = re.compile(r"https?://[^\s\"'<>,|;]+")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|(?:^|(?<=\s))[#;][^\n]*", re.DOTALL)
_VARIABLES = re.compile(
    r"PIP_(EXTRA_INDEX_URL|INDEX_URL|FIND_LINKS)|UV_(DEFAULT_INDEX|INDEX|(EXTRA_)?INDEX_URL|FIND_LINKS)"
    r"|(?i:p?npm_config_(.*:)?registry)|YARN_(REGISTRY|NPM_REGISTRY_SERVER)|(BUN_CONFIG|COREPACK_NPM)_REGISTRY"
    r"|GOPROXY|GOSUMDB|CARGO_REGISTRIES_\w+_INDEX|(CONDA|MAMBA)_(CHANNELS|CHANNEL_ALIAS|DEFAULT_CHANNELS)"
    r"|BUNDLE_MIRROR__\w+"
)
_CONFIG = "${XDG_CONFIG_HOME:-~/.config}"
_CARGO = "${CARGO_HOME:-~/.cargo}"


@dataclass(frozen=True)
class _Files:
    """One package manager's files, and a pattern for the settings that count, with a group `value`."""

    paths: tuple[str, ...]
    setting: str


def _key(names: str) -> str:
    """For INI, TOML and YAML alike: a value runs on over the lines that are indented further or listed."""
    return rf"^(?=([ \t]*))[ \t]*[\"':]?(?:{names})[\"']?[ \t]*[=: ](?P<value>.*(?:\n(?:\1[ \t]|\1- |[ \t]*$).*)*)"


_KNOWN = (
    _Files(
        (
            "${PIP_CONFIG_FILE}",
            f"{_CONFIG}/pip/pip.conf",
            "~/.pip/pip.conf",
            "/etc/pip.conf",
            "/etc/xdg/pip/pip.conf",
        ),
        _key(r"(?:extra[-_])?index[-_]url|find[-_]links"),
    ),
    _Files(
        ("${UV_CONFIG_FILE}", f"{_CONFIG}/uv/uv.toml", "/etc/uv/uv.toml", "/etc/xdg/uv/uv.toml"),
        _key(r"(?:extra-)?index-url|find-links|index|url"),
    ),
    _Files(
        (
            *("${NPM_CONFIG_USERCONFIG}", "${npm_config_userconfig}", "~/.npmrc", f"{_CONFIG}/pnpm/rc"),
            *("${NPM_CONFIG_GLOBALCONFIG}", "${npm_config_globalconfig}"),
            *("${NODE_PREFIX}/etc/npmrc", "/etc/npmrc"),
            *("~/.yarnrc", "~/.yarnrc.yml", "~/.bunfig.toml"),
        ),
        _key(r"(?:@[\w.-]+:)?registry|npmRegistryServer"),
    ),
    _Files(("${GOENV}", f"{_CONFIG}/go/env"), _key("GOPROXY|GOSUMDB")),
    _Files((f"{_CARGO}/config.toml", f"{_CARGO}/config"), r"\b(?:registry|index)[ \t]*=(?P<value>.*)"),
    # An index says where its crates are, and cargo keeps a copy of that.
    _Files((f"{_CARGO}/registry/index/*/config.json",), r'"dl"\s*:\s*"(?P<value>[^"{]*)'),
    _Files(
        (
            *("${CONDARC}", "${MAMBARC}", "~/.condarc", "~/.mambarc"),
            *("~/.conda/.condarc", f"{_CONFIG}/conda/.condarc"),
            *("/etc/conda/.condarc", "/etc/conda/condarc"),
        ),
        _key("(?:default_|custom_(?:multi)?|mirrored_)?channels|channel_alias"),
    ),
    _Files(("~/.m2/settings.xml", "/etc/maven/settings.xml"), r"<url>(?P<value>[^<]*)"),
    _Files(("~/.gemrc", "/etc/gemrc"), _key("sources")),
    _Files(("~/.bundle/config",), r"^BUNDLE_MIRROR__\S*: (?P<value>.*)"),
    _Files(
        ("/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list.d/*.sources"),
        _key("deb|deb-src|URIs"),
    ),
)


def configured_mirrors(asker: Asker) -> list[Endpoint]:
    """Each that is named anywhere, whichever setting would win."""
    values = [value for name, value in asker.environ.items() if _VARIABLES.fullmatch(name)]
    environ = {**asker.environ, "NODE_PREFIX": _node_prefix(asker)}
    for files in _KNOWN:
        for text in _texts(files, asker, environ):
            settings = re.finditer(files.setting, _COMMENT.sub("", text), re.MULTILINE)
            values += [expand(setting["value"], asker.environ) for setting in settings]
    return endpoints_in(" ".join(values))


def endpoints_in(text: str | None) -> list[Endpoint]:
    """Of the web addresses in a setting's value."""
    return list(filter(None, map(Endpoint.of_url, _URL.findall(text or ""))))


def _node_prefix(asker: Asker) -> str:
    node = asker.find("node")
    return str(Path(os.path.realpath(node)).parent.parent) if node else ""


def _texts(files: _Files, asker: Asker, environ: Mapping[str, str]) -> Iterator[str]:
    for written in files.paths:
        path = re.sub("^~", lambda _: str(asker.home), expand(written, environ))
        for name in sorted(glob.glob(path)) if "*" in written else [path]:
            if not os.path.isabs(name) or not os.path.isfile(name) or asker.is_the_projects(name):
                continue
            try:
                with open(name, "rb") as file:
                    yield "\n".join(decode_text(file.read(_MAX_BYTES), "replace").splitlines())
            except OSError:  # nor can the package manager read it
                continue
