"""A known harness keeps its https base URLs, and is led to the proxy only by proxy and trust variables."""

import json
import os
import ssl
from pathlib import Path

import pytest
from cryptography import x509

from firsthand.run.launch.hosts import witnessed_hosts
from firsthand.run.proxying import Entrance
from firsthand.run.witness.proxy.authority import RunAuthority
from firsthand_proto.errors import FormatError

KEY = "sk-0123456789abcdefghij"
TRUST = (
    "SSL_CERT_FILE NODE_EXTRA_CA_CERTS CODEX_CA_CERTIFICATE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO"
)


def hosts(run):
    return {host.name: host for host in witnessed_hosts(run.plan)}


def trusted(run):
    """The certificates in the run's bundle, the run's own last."""
    variables = Entrance(run.plan, sandboxed=True).variables()
    (file,) = {variables[name] for name in TRUST.split()}
    ssl.create_default_context(cafile=file)
    return Path(file).read_bytes().replace(b"-----\n-----", b"-----\n\0-----").split(b"\0")


def authority():
    return RunAuthority(["example.org"]).pem


@pytest.mark.parametrize(
    "command", ["claude", "codex", "opencode", "cline", "aider", "mini", "openhands", "sweagent"]
)
def test_nothing_of_a_harnesss_own_settings_is_changed(launch, command):
    run = launch(
        command, environ={"OPENAI_API_KEY": KEY, "ANTHROPIC_BASE_URL": "https://Gateway.corp:8443/ai"}
    )
    assert (run.argv, run.plan.files, run.plan.remarks) == ([command], {}, [])
    assert run.plan.variables.keys() <= {"TMUX_TMPDIR", "CLINE_SESSION_BACKEND_MODE"}
    assert hosts(run)["gateway.corp"].port == 8443
    assert "https://api.openai.com" in run.key_destinations and KEY not in str(run.environ)


@pytest.mark.parametrize(
    "url", ["http://corp", "https://localhost:9", "https://10.0.0.1", "https://me:pw@corp"]
)
def test_a_base_url_whose_tls_cannot_be_ended_leads_to_the_proxy(launch, url):
    run = launch("claude", environ={"ANTHROPIC_BASE_URL": url})
    assert run.reaches(run.environ["ANTHROPIC_BASE_URL"] + "/v1") == f"{url}/v1"


def test_a_base_url_in_claude_codes_settings_still_wins_over_the_environment(launch):
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": "https://corp", "OPENAI_BASE_URL": "http://own"}})
    run = launch(
        "claude", {".claude/settings.json": settings}, dict.fromkeys(json.loads(settings)["env"], "http://m")
    )
    assert (run.argv, run.plan.routing.upstream, "corp" in hosts(run)) == (["claude"], "https://corp", True)


def test_a_signed_request_is_not_rerouted_even_for_an_agent_of_ones_own(launch):
    endpoint = {
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "https://vpce-1.bedrock-runtime.us-east-1.vpce.amazonaws.com"
    }
    run = launch("agent", environ=endpoint)
    assert endpoint.items() <= run.environ.items()
    assert "vpce-1.bedrock-runtime.us-east-1.vpce.amazonaws.com" in hosts(run)


def test_which_hosts_a_run_witnesses(launch):
    on_bedrock = json.dumps({"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_REGION": "xx-new-1"}})
    own, gemini = hosts(launch("agent")), hosts(launch("gemini"))
    claude = hosts(launch("claude", {".claude/settings.json": on_bedrock}))
    assert {
        "api.anthropic.com",
        "chatgpt.com",
        "auth.openai.com",
        "bedrock-runtime.us-east-1.amazonaws.com",
    } < own.keys()
    assert gemini.keys() - own.keys() == {
        "oauth2.googleapis.com",
        "www.googleapis.com",
        "play.googleapis.com",
    }
    assert {
        "bedrock-runtime.xx-new-1.amazonaws.com",
        "sts.us-east-1.amazonaws.com",
    } < claude.keys() - own.keys()


def test_the_bundle_holds_the_systems_roots_and_an_authority_for_those_hosts_alone(launch):
    run = launch("claude")
    *system, own = trusted(run)
    constraints = x509.load_pem_x509_certificate(own).extensions.get_extension_for_class(x509.NameConstraints)
    assert constraints.critical and len(system) > 50
    assert {name.value for name in constraints.value.permitted_subtrees} == hosts(run).keys()
    assert own != trusted(launch("claude"))[-1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_users_own_authorities_stay_trusted_and_their_keys_stay_out(launch, tmp_path, encoding):
    only, extra, of_git = authority(), authority(), authority()
    saved = f"# Company\n{only.decode()}-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----"
    files = {
        "only.pem": saved.replace("\n", "\r\n").encode(encoding),
        "extra.pem": extra.rstrip(),
        "git.pem": of_git,
        ".gitconfig": '[http "https://git.corp"]\n\tsslCAInfo = ~/git.pem\n',
    }
    environ = {
        "SSL_CERT_FILE": str(tmp_path / "only.pem"),
        "NODE_EXTRA_CA_CERTS": str(tmp_path / "extra.pem"),
    }
    bundle = trusted(launch("claude", files, environ))
    assert bundle[:2] == [only, extra] and of_git in bundle
    assert b"PRIVATE" not in b"".join(bundle)


def test_a_file_that_holds_no_authority_is_named(launch, tmp_path):
    run = launch("claude", {"ca.der": os.urandom(64)}, {"NODE_EXTRA_CA_CERTS": str(tmp_path / "ca.der")})
    with pytest.raises(FormatError, match=r"NODE_EXTRA_CA_CERTS names .*ca\.der"):
        trusted(run)


@pytest.mark.parametrize(
    ("exempt", "kept"),
    [("wiki.corp, 10.0.0.0/8", "wiki.corp,10.0.0.0/8,"), (".anthropic.com,a.b", "a.b,"), ("*", "")],
)
def test_without_a_sandbox_no_exception_leads_around_the_proxy(launch, exempt, kept):
    entrance = Entrance(launch("claude", environ={"NO_PROXY": exempt}).plan, sandboxed=False)
    variables = entrance.variables()
    assert variables["HTTPS_PROXY"] == variables["https_proxy"] == entrance.url
    assert variables["NO_PROXY"] == variables["no_proxy"] and variables["NO_PROXY"].startswith(
        f"{kept}127.0.0.1"
    )


def test_a_proxy_in_claude_codes_settings_is_used_behind_ours_unless_a_project_names_it(launch):
    files = {
        ".claude/settings.json": json.dumps({"env": {"HTTPS_PROXY": "http://corp:3128"}}),
        "project/.claude/settings.json": json.dumps(
            {"env": {"https_proxy": "http://x", "SSL_CERT_FILE": "x"}}
        ),
    }
    run = launch("claude", files)
    proxy, bundle = run.environ["FIRSTHAND_PROXY_URL"], str(run.plan.bundle)
    overridden = {"HTTPS_PROXY": proxy, "https_proxy": proxy, "SSL_CERT_FILE": bundle}
    assert json.loads(Path(run.argv[2]).read_text()) == {"env": overridden}
    assert run.plan.configured == {"HTTPS_PROXY": "http://corp:3128"}


def test_a_first_login_gets_a_port_for_the_browser(launch):
    gemini = launch("gemini")
    assert gemini.plan.login_ports == [int(gemini.environ["OAUTH_CALLBACK_PORT"])]
    assert launch("codex").plan.login_ports == [1455]
    assert launch("codex", {".codex/auth.json": '{"tokens": {"a": 1}}'}).plan.login_ports == []
    assert launch("gemini", environ={"GEMINI_API_KEY": KEY}).plan.variables == {}
