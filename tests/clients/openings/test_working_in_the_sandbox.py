"""What developers do every day, by an ordinary user, against a real sshd and a real package index."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from support.tools import require, wait_for
from support.workstation import INDEX_PORT, SSH_PORT, last_report

INDEX = f"index.example.org:{INDEX_PORT}"
PIP = "pip install -q --disable-pip-version-check --no-cache-dir --retries 0 --target lib tiny"


def run(options, script):
    return f"firsthand run {options} -- sh -ec {shlex.quote(script)}"


def openings():
    return {(each["way"], each["target"]): each for each in last_report()["sandbox"]["openings"]}


@pytest.fixture
def clone(station, project):
    """Its remote is behind an alias, and the user has never connected there."""
    (station.home / ".ssh" / "known_hosts").unlink(missing_ok=True)
    (station.home / ".ssh" / "config").write_text(
        f"Host forge\n HostName git.example.org\n Port {SSH_PORT}\n"
        "Host *\n StrictHostKeyChecking accept-new\n ControlMaster auto\n ControlPath ~/.ssh/%C\n"
    )
    station.check(
        "git init -q --bare ../origin.git && git init -q -b main && git commit -q --allow-empty -m first "
        f"&& git remote add origin forge:{project.parent}/origin.git",
        project,
    )
    return project


def test_a_signed_commit_is_pushed_over_ssh_with_the_agents_key(station, clone):
    script = f"""
        git -c gpg.format=ssh -c user.signingKey={station.folder}/user.pub commit -qS --allow-empty -m signed
        git push -q origin main
        echo "other.example.org $(cat {station.folder}/user.pub)" >> ~/.ssh/known_hosts
    """
    done = station.check(
        run("--allow git --allow ssh-agent", script), clone, SSH_AUTH_SOCK=str(station.agent)
    )
    assert "BEGIN SSH SIGNATURE" in station.check("git -C ../origin.git cat-file -p main", clone).stdout
    host_key = " ".join((station.folder / "host.pub").read_text().split()[:2])
    assert (station.home / ".ssh" / "known_hosts").read_text() == f"[git.example.org]:{SSH_PORT} {host_key}\n"
    assert f"added the key of [git.example.org]:{SSH_PORT}" in done.stderr
    assert {key: (each["group"], each["status"]) for key, each in openings().items()} == {
        ("host", f"git.example.org:{SSH_PORT}"): ("git", "unchecked"),
        ("socket", str(station.agent)): ("ssh-agent", "unchecked"),
    }


def test_ssh_and_the_agent_are_closed_by_default_and_ssh_says_what_to_type(station, clone):
    script = "ssh-add -l || echo no agent; git push -q origin main 2>&1"
    done = station.type(run("", script), clone, SSH_AUTH_SOCK=str(station.agent))
    assert done.returncode != 0 and "no agent" in done.stdout
    assert f"firsthand allow git.example.org:{SSH_PORT}" in done.stdout
    assert openings() == {}


def test_a_known_hosts_key_is_never_replaced_and_ssh_may_have_its_own_settings(station, clone):
    known = station.home / ".ssh" / "known_hosts"
    known.write_text(f"[git.example.org]:{SSH_PORT} {(station.folder / 'host.pub').read_text()}")
    before = known.read_text()
    (clone.parent / "settings").write_text(f"Host forge\n HostName git.example.org\n Port {SSH_PORT}\n")
    station.check(f"git config core.sshCommand 'ssh -F {clone.parent}/settings'", clone)
    script = f"""
        git push -q origin main
        echo "[git.example.org]:{SSH_PORT} $(cat {station.folder}/user.pub)" >> ~/.ssh/known_hosts
    """
    station.check(
        run(f"--allow git --allow-socket {station.agent}", script), clone, SSH_AUTH_SOCK=str(station.agent)
    )
    assert known.read_text() == before


def test_git_fetches_over_https_with_the_users_own_authority(station, project):
    port, remote = 8443, station.folder / "index" / "secure.git"
    server = f"""if True:
        import http.server, os, ssl
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("{project.parent}/host.pem", "{project.parent}/host.key")
        os.chdir("{remote.parent}")
        server = http.server.ThreadingHTTPServer(("127.0.0.1", {port}), http.server.SimpleHTTPRequestHandler)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.serve_forever()
    """
    station.check(
        "openssl req -x509 -newkey ed25519 -nodes -keyout ../host.key -out ../host.pem -subj /CN=git.example.org "
        "-addext subjectAltName=DNS:git.example.org && git init -q -b main && git commit -q --allow-empty -m first "
        f"&& git clone -q --bare . {remote} && git -C {remote} update-server-info "
        f"&& git remote add origin https://git.example.org:{port}/secure.git "
        f"&& git config http.sslCAInfo {project.parent}/host.pem",
        project,
    )
    station.serve(f"python -c {shlex.quote(server)}", port)
    assert (
        station.check(run("--allow git", "git fetch -q; git log --format=%s origin/main"), project).stdout
        == "first\n"
    )
    assert openings()["host", f"git.example.org:{port}"]["group"] == "git"


@pytest.mark.extended
@pytest.mark.parametrize("host", ["index.example.org", "127.0.0.1"])
def test_pip_installs_from_the_users_mirror(station, project, host):
    settings = project.parent / "pip.conf"
    settings.write_text(f"[global]\nindex-url = http://{host}:{INDEX_PORT}\ntrusted-host = {host}\n")
    station.check(run("--allow packages", PIP), project, PIP_CONFIG_FILE=str(settings))
    assert (project / "lib" / "tiny.py").exists()
    assert openings()["host", f"{host}:{INDEX_PORT}"]["group"] == "packages"


def test_a_refusal_says_at_once_what_to_type_and_that_opens_the_host(station, project):
    pip = f"{PIP} --index-url http://{INDEX} --trusted-host {INDEX}"
    script = f"""
        {pip} 2>&1 || firsthand allow {INDEX} 2>&1 || echo waiting
        read opened
        {pip}
        curl -s http://other.example.org:{INDEX_PORT} -o /dev/null -w '%{{http_code}}'
    """
    with station.start(run("", script), project, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        shown = "".join(iter(lambda: running.stdout.readline() or "waiting\n", "waiting\n"))
        assert f"firsthand allow {INDEX} " in shown and "inside a run" in shown
        station.check(f"firsthand allow {INDEX}")
        assert running.communicate("\n")[0] == "403"
    assert running.returncode == 0 and (project / "lib" / "tiny.py").exists()
    assert [each["by"] for each in openings().values()] == ["allow"]
    assert f"`firsthand allow`: {INDEX}. What passed there is unchecked" in last_report()["basis"]
    assert "no run is going on" in station.type(f"firsthand allow {INDEX}").stderr


def test_no_sandbox_reaches_the_channel_of_a_run_also_with_another_home(station, project):
    with station.start(
        run("", "echo ready; read over"), project, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        (channel,) = Path(station.environ["FIRSTHAND_HOME"], "live", "sockets").iterdir()
        ask = f"""if True:
            import socket
            client = socket.socket(socket.AF_UNIX); client.connect({str(channel)!r})
            client.sendall(b'{{"allow": "other.example.org"}}\\n'); print(client.recv(999))
        """
        inner = station.check(f"bwrap --dev-bind / / --unshare-pid python -c {shlex.quote(ask)}")
        station.check(f"firsthand allow localhost:{INDEX_PORT} --run {channel.name[:4]}")
        first.communicate("\n")
    assert "from inside a sandbox" in inner.stdout
    assert set(openings()) == {("host", f"localhost:{INDEX_PORT}"), ("port", str(INDEX_PORT))}


def test_a_dev_server_is_reached_from_outside_and_by_any_local_address_inside(station, project):
    (project / "index.html").write_text("hello\n")
    script = """
        python -m http.server -b 0.0.0.0 3000 > /dev/null 2>&1 &
        curl -sS --retry 200 --retry-connrefused --retry-delay 1 http://0.0.0.0:3000 2> /dev/null
        read over
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with station.start(run("--publish 3000", script), project, **pipes) as running:
        assert running.stdout.readline() == "hello\n"
        assert station.check("curl -sS http://localhost:3000").stdout == "hello\n"
        taken = station.type(run("--publish 3000", "touch started"), project)
        errors = running.communicate("\n")[1]
    assert taken.returncode == 2 and "cannot publish port 3000" in taken.stderr
    assert not (project / "started").exists()
    assert "ended what the harness left running: python" in errors
    assert openings()["published", "3000"]["connections"] == 1


def test_a_program_built_with_a_sanitizer_works_and_the_report_says_what_was_changed(station, project):
    (project / "empty.c").write_text("int main(void) { return 0; }\n")
    subprocess.run([require("cc"), "-fsanitize=address", "empty.c"], cwd=project, check=True)
    script = "./a.out; ASAN_OPTIONS=detect_leaks=1 ./a.out; echo $ASAN_OPTIONS"
    done = station.check(run("", script), project, ASAN_OPTIONS="abort_on_error=1")
    assert done.stdout == "abort_on_error=1 detect_leaks=0\n"
    assert "ASAN_OPTIONS=detect_leaks=0" in last_report()["basis"]


def test_without_a_sandbox_a_server_outlives_the_run_and_still_works(station, project):
    os.mkfifo(project.parent / "go")
    server = "echo $$ > ../pid; read word < ../go; mkdir later; date > later/file; exec sleep 600"
    script = f"nohup sh -c {shlex.quote(server)} > /dev/null 2>&1 &"
    done = station.check(run("--no-sandbox", script), project)
    pid = int(wait_for(lambda: (project.parent / "pid").exists() and (project.parent / "pid").read_text()))
    try:
        assert "still running, and no longer witnessed: sh" in done.stderr
        (project.parent / "go").write_text("\n")
        wait_for(lambda: (project / "later" / "file").exists() and (project / "later" / "file").read_text())
    finally:
        os.kill(pid, signal.SIGKILL)
    report = last_report()
    assert report["sandbox"]["left_running"] == {"programs": ["sh"], "ended": False}
    assert not any("tracer" in gap["message"] for gap in report["gaps"])


def test_a_socket_in_an_emptied_folder_can_be_opened_but_none_of_firsthands_own(station, project):
    folder = project.parent / "tmux-1000"
    folder.mkdir()
    for name in ("opened", "other"):
        station.serve(f"ssh-agent -D -a {folder / name}")
        wait_for((folder / name).exists)
    script = f"for name in opened other; do SSH_AUTH_SOCK={folder}/$name ssh-add -l 2>&1 || true; done"
    done = station.check(
        run(f"--allow-socket {folder}/opened", script), project, TMUX_TMPDIR=str(project.parent)
    )
    assert ["no identities" in line for line in done.stdout.splitlines()] == [True, False]
    refused = station.type(run("--allow-socket $FIRSTHAND_HOME/live/sockets/x", "true"), project)
    assert refused.returncode == 2 and "Firsthand's own" in refused.stderr
    whole_folder = station.type(run(f"--allow-socket {folder}", "true"), project)
    assert whole_folder.returncode == 2 and "is not a Unix socket" in whole_folder.stderr


@pytest.mark.extended
def test_git_npm_and_maven_go_through_the_proxy_and_gnupg_signs(station, project, tmp_path):
    for program in ("npm", "mvn", "gpg"):
        require(program)
    mirror = f"<mirror><id>ours</id><mirrorOf>*</mirrorOf><url>http://{INDEX}/maven</url></mirror>"
    (station.home / ".m2").mkdir()
    (station.home / ".m2" / "settings.xml").write_text(f"<settings><mirrors>{mirror}</mirrors></settings>")
    remote = station.folder / "index" / "a.git"
    station.check(
        f"git init -q && git commit -q --allow-empty -m first && git clone -q --bare . {remote} "
        f"&& git -C {remote} update-server-info && git remote add origin http://git.example.org:{INDEX_PORT}/a.git "
        "&& gpg -q --batch --passphrase '' --quick-generate-key dev@example.org ed25519",
        project,
    )
    script = """
        git fetch -q origin
        git -c user.signingKey=dev@example.org commit -qS --allow-empty -m signed
        npm view absent --no-update-notifier 2>&1 || true
        mvn -B -q org.example:absent:1:goal || true
    """
    options = "--allow git,packages --allow-socket $(gpgconf --list-dirs agent-socket)"
    registry = f"http://other.example.org:{INDEX_PORT}/npm"
    try:
        done = station.check(run(options, script), project, npm_config_registry=registry)
    finally:
        station.check("gpgconf --kill all; rm -r ~/.m2")
    assert "E404" in done.stdout and "Could not find artifact org.example:absent" in done.stdout
    reached = {tunnel["host"] for tunnel in last_report()["proxy"]["tunnels"] if tunnel["allowed"]}
    assert reached == {"git.example.org", "other.example.org", "index.example.org"}


def test_a_workspace_cannot_make_a_start_up_folder_writable_by_calling_it_state(station, project):
    folder = station.home / ".config" / "fish" / "conf.d"
    folder.mkdir(parents=True)
    done = station.type(run(f"--state {folder}", f"touch {folder}/planted.fish"), project)
    assert "Read-only" in done.stderr and not list(folder.iterdir())
