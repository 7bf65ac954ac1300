import base64
import json
from dataclasses import dataclass
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsthand_reconciler.secrets import Redactor, Secrets, is_secret_name, may_be_secret_name
from firsthand_reconciler.units import Kind

# Put together here, so that no scanner takes this file for a leak.
JUMBLE = "q7Lm2Xv9" + "Rt4Bz8Kc1Wn6Hd3Jy5Pf0SgUa2Ei7Oo4"
KEY_LINE = "MIIEvQIBADANBgkq" + JUMBLE + "hkiG9w0B"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("use {} for it", "sk-ant-api03-" + JUMBLE),
        ("-{}\n+gone", "sk-proj-" + JUMBLE),
        ("id={}.", "AKIA" + "Q7LM2XV9RT4BZ8KC"),
        ("https://x/?a=1&key={}&b=2", "AIza" + JUMBLE[:35]),
        ("{}", "ghp_" + JUMBLE[:36]),
        ("{}", "github_pat_" + JUMBLE),
        ("{}", "xoxb-" + "1234567890-" + JUMBLE),
        ("{}", "hf_" + JUMBLE[:34]),
        ("{}", "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxMjM0In0." + JUMBLE),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", KEY_LINE),
        ("     1\t-----BEGIN PRIVATE KEY-----\n     2\t{}\n", KEY_LINE),
        ("postgres://app:{}@db/x", "swordfish"),
        ("redis://:{}@db", "p@ss-w0rd"),
        ('curl -H "Authorization: Bearer {}" x', "abcdef0123456789"),
        ("DEBUG=1\nDB_PASSWORD={}\nPORT=80", "hunter2"),
        ("DB_PASS={}\r\n", "ab12"),
        ("export STRIPE_KEY='{}'", "with a space"),
        ('API_TOKEN="{}" # staging', "a;b&c(d)"),
        ("API_TOKEN={}\n", "Tr0ub&dor;3(x"),
        ("HOST=mail\nEMAIL_PASSWORD={}\n", "abcd efgh ijkl mnop"),
        ("     3→SECRET_KEY_BASE={}", "0123456789abcdef0123"),
        (".env:3:PGPASSWORD={} psql", "swordfish"),
        ("db_password={}\n", "swordfish"),
        ("MAILER={}\n", JUMBLE),
        ("PORT=80\nMAILER={}\n", "0123456789abcdef" * 2),
        ("MAILER={}\nLANG=en_US.UTF-8", "Orange7-Harbour"),
        ("aws_secret_access_key = {}", JUMBLE[:20] + "/" + JUMBLE[21:]),
        ("  password: {}", "hunter2hunter2"),
        ('{{"clientSecret": "{}"}}', "hunter2hunter2"),
        ("mysql --password {} db", "hunter2"),
        ("curl -u admin:{} https://x", "hunter2hunter2"),
        ("tool --api-key={}", "swordfish"),
        ('["--token", "{}"]', "t0k3n-value"),
        ("\x1b[31mAPI_TOKEN\x1b[0m={}\n", "swordfish"),
    ],
)
def test_a_secret_is_masked_and_nothing_else(template, secret):
    text = template.format(secret)
    assert Secrets().mask(text) == template.format("[secret 1]")
    assert secret not in Secrets().mask(json.dumps({"content": json.dumps(text)}))
    assert Secrets(shown=True).mask(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=4096\nMAX_TOKENS=4096\nTOKEN_LIMIT=100000",
        'key = "name"\nkey=lambda x: x\nSORT_KEY=name\nKEY=value',
        "password = input()\npassword=getpass.getpass()\n    password=password,\ntoken = self.next_token2",
        'User(username="a", password="password123")\nsettings(SECRET_KEY="abcdef", X=1)',
        "    SECRET_KEY='test-secret-key',\n    private_key: PKCS7PrivateKeyTypes,\nSEC_E_INVALID_TOKEN = 0x80090308",
        "api_key: str | None = None\nif token == other_token1: pass",
        "API_KEY=$OTHER\nAPI_KEY=${OTHER}\nTOKEN=$(cat file)\nAPI_KEY=<your key>\nAPI_KEY=your-api-key-here",
        "API_KEY=\nAPI_KEY=changeme\nAPI_KEY=sk-...\nAPI_KEY=xxxxxxxx\nUSE_AUTH=true\nPWD=/work\nOLDPWD=/tmp/a",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json\nSSH_AUTH_SOCK=/tmp/ssh-Xk3f9a2B7c/agent.1",
        "COMMIT=2fd4e1c67a2d28fced849ee1bb76e7391b93eb12\nSESSION=123e4567-e89b-12d3-a456-426614174000",
        f'{{"id": "toolu_01{JUMBLE}", "call_id": "call_{JUMBLE}", "signature": "Eq{JUMBLE}+sk/{JUMBLE}=="}}',
        "OPENAI_API_KEY=firsthand-placeholder-" + "0a" * 16,
        "Bearer sk-ant-oat01-firsthand-placeholder-" + "0a" * 16,
        "Use --password to set it. --token TOKEN, --api-key=KEY, sort --key 2,2",
        "postgres://user:password@localhost/db https://example.com:8080/@me https://a:${PW}@b",
        "class sk-toggleable__label-arrow task-0123456789abcdef0123",
        'if line == "-----BEGIN PRIVATE KEY-----":\n    return load_pem_private_key(line)',
        "sed 's/API_KEY=.*/API_KEY=hidden/' .env; docker run -u 1000:1000 x; grep 'TOKEN=' .env",
        "API_TOKEN=[secret 1] DB_PASSWORD=[secret]",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Secrets().find(text) == []
    assert Secrets().find(json.dumps(text)) == []


@pytest.mark.parametrize(
    "name",
    ["DB_PASSWORD", "PGPASSWORD", "--api-key", "clientSecret", "GH_TOKEN_2", "MYSQL_PWD", "SENTRY_DSN"],
)
def test_names_of_secrets(name):
    assert is_secret_name(name) and may_be_secret_name(name)


@pytest.mark.parametrize("name", ["PWD", "max_tokens", "TOKENIZER", "KEYBOARD", "TOKEN_FILE", "GIT_AUTHOR"])
def test_names_of_other_things(name):
    assert not is_secret_name(name)


def test_a_value_found_once_is_masked_wherever_it_returns():
    value = 'pa"ss/wörd+' + JUMBLE[:12]
    forms = [
        value,
        json.dumps(value),
        json.dumps(json.dumps(value)),
        quote(value, safe=""),
        value[:15],
        value[:6] + "…",
        value[:-1] + "!",
        *(base64.b64encode(f"{lead}{value}\n".encode()).decode() for lead in ("", "a", "ab")),
    ]
    masked = Secrets().mask_all([*forms, f"DB_PASSWORD='{value}'"])
    assert all("[secret " in each and JUMBLE[:4] not in each for each in masked)


def test_the_environment_names_secrets_that_have_no_shape():
    environ = {
        "DEPLOY_TOKEN": "plain-words-only",
        "DB_URL": "mysql://a:swordfish@b",
        "TERM": "xterm-256color",
    }
    masked = Secrets(environ).mask("plain-words-only swordfish xterm-256color")
    assert masked == "[secret 1] [secret 2] xterm-256color"


def test_different_secrets_stay_different():
    one, other, forged = Secrets().mask_all(["A_TOKEN=hunter2-a", "A_TOKEN=hunter2-b", "A_TOKEN=[secret 1]"])
    assert len({one, other, forged}) == 3


def test_values_keep_their_types_and_fields_their_names():
    @dataclass(frozen=True)
    class Step:
        kind: Kind
        arguments: dict

    step = Step(Kind.REASONING, {"reasoning": "A_TOKEN=reasoning", "password": "hunter2hunter2", "n": (1,)})
    masked = Secrets().mask_all(step)
    assert masked.kind is Kind.REASONING
    assert masked.arguments == {"reasoning": "A_TOKEN=[secret 2]", "password": "[secret 1]", "n": (1,)}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(max_size=30), st.text('abcXYZ019/+é"\\', min_size=8, max_size=30), st.text(max_size=30))
def test_a_known_value_never_survives(before, value, after):
    secrets = Secrets({"A_TOKEN": f"k{value}9"})
    assert f"k{value}9" not in secrets.mask(f"{before}k{value}9{after}")


def test_a_witness_masks_options_but_leaves_scripts_to_be_compared():
    redactor = Redactor({"A_TOKEN": "two words; here1"}, "\0")
    argv = ["x", "--password", "word", "--api-key=a", "A_KEY=b", "--max-tokens", "9", "B_KEY=abcdef make"]
    assert redactor.arguments(argv) == [
        *("x", "--password", "\0", "--api-key=\0", "A_KEY=\0"),
        *("--max-tokens", "9", "B_KEY=abcdef make"),
    ]
    assert redactor.command("echo two words; here1") == "echo \0 \0; \0"
    assert redactor.text("serve --password swordfish -v") == "serve --password \0 -v"
    redactor.remember("serve --password swordfish -v")
    assert redactor.command("echo swordfish") == "echo \0"


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("DEBUG = 1\nDB_PASSWORD = {}\n", "swordfish"),
        ("    environment:\n      POSTGRES_PASSWORD: {}\n", "swordfish"),
        ("environ({{'DB_PASSWORD': '{}', 'A': 'b'}})", "swordfish"),
        ("machine example.org\n  login me\n  password {}\n", "mauve7Otter"),
        ("mysql -uroot -p{} shop", "mauve7Otter"),
        ("sshpass -p '{}' ssh host", "mauve7Otter"),
        ("<password>{}</password>", "mauve7Otter"),
    ],
)
def test_a_password_as_other_tools_write_it_is_masked(form, value):
    assert Secrets().mask(form.format(value)) == form.format("[secret 1]")


@pytest.mark.parametrize(
    "text",
    [
        'RESET_PASSWORD = "reset-password"',
        'HEX_PAT = "[0-9A-Fa-f]{1,4}"',
        "mysql -h db --port=3306 -p shop2024",
    ],
)
def test_code_that_only_looks_like_a_password_stays(text):
    assert Secrets().mask(text) == text
