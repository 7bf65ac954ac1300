"""What `git` and `packages` stand for."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand.run.openings.asking import Asker
from firsthand.run.openings.endpoints import Endpoint, is_plain_host
from firsthand.run.openings.git import find_remotes, ssh_destination
from firsthand.run.openings.mirrors import configured_mirrors
from firsthand.run.openings.registries import usual_registries
from support.tools import require
from support.witnessed import require_isolation

YES, NO = "https://yes.example.org", "https://no.example.org"
MIRRORS = {
    ".config/pip/pip.conf": f"[global]\nproxy = {NO}\nextra-index-url =\n  ./local\n  # {NO}\n  {YES}/simple\nlog={NO}",
    ".pip/pip.conf": f"[install]\n; index-url = {NO}\nindex_url: https://me:secret@yes.example.org/simple\n",
    ".config/uv/uv.toml": f'[[index]]\nname = "ours"\nurl = "{YES}/simple"\npublish-url = "{NO}"\n',
    ".npmrc": f"https-proxy={NO}\n@team:registry={YES}/\ninit-author-url={NO}\n",
    ".yarnrc": f'registry "{YES}"\n',
    ".yarnrc.yml": f'npmScopes:\n  team:\n    npmRegistryServer: "{YES}"\n    httpProxy: "{NO}"\n',
    ".config/go/env": f"GOPROXY={YES},direct\nGOFLAGS={NO}\n",
    ".cargo/config.toml": f'[http]\nproxy = "{NO}"\n[source.ours]\nregistry = "sparse+{YES}/index/"\n',
    ".cargo/registry/index/ours/config.json": f'{{"dl": "{YES}/{{crate}}", "api": "{NO}"}}',
    ".condarc": f"channels:\n- defaults\n- {YES}/ours\nproxy_servers:\n  https: {NO}\n",
    ".m2/settings.xml": f'<settings xmlns="{NO}"><!-- <url>{NO}</url> --><url>\n{YES}</url></settings>',
    ".gemrc": f":sources:\n- {YES}/\n:http_proxy: {NO}\n",
}


def mirrors(asker):
    """Without those of the machine that runs the tests."""
    return {str(each) for each in configured_mirrors(asker) if each.host.endswith("example.org")}


@pytest.mark.parametrize("name", MIRRORS)
@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: f"\ufeff{text}".replace("\n", "\r\n\r\n").encode()]
)
def test_the_users_mirrors_are_found_and_no_other_address(project, tmp_path, name, saved):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(saved(MIRRORS[name]))
    assert mirrors(Asker(project, {"HOME": str(tmp_path), "PATH": ""}, [])) == {"yes.example.org:443"}


def test_nothing_of_the_project_is_read_or_run(project, tmp_path):
    require_isolation()
    for name in (".npmrc", "pip.conf"):
        (project / name).write_text(f"registry={NO}\nindex-url={NO}\n")
    (tmp_path / ".npmrc").symlink_to(project / ".npmrc")
    (project / ".git").mkdir()
    for folder in (project / "bin", tmp_path / "bin"):
        folder.mkdir()
        (folder / "pnpm").write_text(
            f"#!/bin/sh\ntouch {tmp_path}/wrote; echo {NO if project in folder.parents else YES}"
        )
        (folder / "pnpm").chmod(0o755)
    (tmp_path / "bin" / "touch").symlink_to(require("touch"))
    environ = {
        "HOME": str(tmp_path),
        "PATH": f"{project}/bin:.:{tmp_path}/bin",
        "PIP_CONFIG_FILE": str(project / "pip.conf"),
        "UV_DEFAULT_INDEX": "ours=http://variable.example.org:81/simple",
    }
    asker = Asker(project / "bin", environ, [])
    assert mirrors(asker) == {"variable.example.org:81"}
    hosts = {each.host for each in usual_registries(asker, tmp_path / "kept.json")}
    assert {host for host in hosts if host.endswith("example.org")} == {"yes.example.org"}
    assert not (tmp_path / "wrote").exists()


def test_the_usual_registries_are_those_built_into_pip_npm_and_go(project, tmp_path, monkeypatch):
    require_isolation()
    from pip._internal.models.index import PyPI

    path = os.pathsep.join(os.path.dirname(require(name)) for name in ("npm", "go"))
    asker = Asker(project, {"HOME": str(tmp_path), "PATH": path}, [])
    found = usual_registries(asker, tmp_path / "kept.json")
    go = subprocess.check_output(["go", "env", "GOSUMDB"], env={"PATH": path, "GOENV": "off"}, text=True)
    assert {PyPI.netloc, PyPI.file_storage_domain, go.strip()} <= {each.host for each in found}
    assert (
        any("npm" in each.host for each in found) and sys.executable in (tmp_path / "kept.json").read_text()
    )
    monkeypatch.setattr(asker, "ask", lambda *_, **__: None)
    assert usual_registries(asker, tmp_path / "kept.json") == found


def test_remotes_are_as_git_rewrites_them_and_nothing_in_its_settings_runs_outside(project, tmp_path):
    require_isolation()
    require("ssh")
    (project / "ssh").write_text(
        f'Match exec "touch {tmp_path}/ran"\nHost *\n ProxyJump me@jump.example.org:23\n'
    )
    script = f"""
        git init -q; git config url.https://me:secret@git.example.org:8443/.insteadOf short:
        git remote add a short:a.git; git remote add b ../beside; git remote add c 'ext::sh -c x'
        git remote add d http://169.254.0.1/x; git remote add e 'https://*.example.org/x'
        git remote add f git@inner.example.org:a.git; git config core.sshCommand 'ssh -F {project}/ssh'
    """
    subprocess.run(["sh", "-ec", script], cwd=project, check=True)
    remotes = find_remotes(Asker(project, {"HOME": str(tmp_path), "PATH": os.defpath}, []))
    assert remotes.endpoints == [("git.example.org", 8443), ("jump.example.org", 23)]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("url", "destination"),
    [
        ("git@Work:team/a.git", ("Work", None)),
        ("ssh://git@[::1]:2222/a.git", ("::1", 2222)),
        ("git+ssh://git.example.org/a", ("git.example.org", None)),
        *(
            (url, None)
            for url in ("./a:b", "/srv/a.git", "https://example.org/a", "ssh://-oProxyCommand=x/a", "$(x):a")
        ),
    ],
)
def test_which_addresses_are_sshs(url, destination):
    assert ssh_destination(url) == destination


@given(st.sampled_from(["", "ssh://", "https://", "git@"]), st.text(alphabet="ab.-:/@[]*$ %0\n"))
def test_whatever_a_remote_says_only_a_plain_host_comes_of_it(start, rest):
    for host, _ in filter(None, (ssh_destination(start + rest), Endpoint.of_url(start + rest))):
        assert is_plain_host(host) and not set(host) & set("*$ %/@\n") and not host.startswith("-")
