"""Finds secrets in a text by their shape.

A key is matched only from the start of a word, so that the time is linear and nothing matches inside a blob.
"""

import re
from collections.abc import Iterator

from firsthand_reconciler.secrets.found import Found
from firsthand_reconciler.secrets.values import is_credible, is_random, is_stand_in

# Keys whose issuers give them a prefix. What follows it is matched loosely, since lengths change.
KEY_SHAPES = {
    "an API key": r"sk-[\w-]{16,}|(?:gsk_|xai-|pplx-|nvapi-|csk-|tvly-|r8_|fw_|pcsk_|lsv2_)[\w-]{24,}",
    "a Google key": r"AIza[\w-]{30,}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{20,}",
    "an AWS key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{16}\b|ABSK[A-Za-z\d+/]{100,}=*",
    "a GitHub token": r"gh[pousr]_\w{30,}|github_pat_\w{30,}",
    "a GitLab token": r"gl(?:pat|ptt|dt|rt|cbt|oas|agent)-[\w-]{20,}(?:\.[\w-]+)*",
    "a Slack token": r"(?:xox[abeoprs]|xapp)-[\w-]{20,}|hooks\.slack\.com/services/[\w/]{30,}",
    "a Stripe key": r"[sr]k_(?:live|test)_\w{16,}|whsec_[\w+/]{24,}",
    "a Hugging Face token": r"hf_[A-Za-z\d]{30,}",
    "a package registry's token": r"npm_[A-Za-z\d]{36,}|pypi-Ag[\w-]{50,}|rubygems_[\da-f]{48}|dckr_pat_[\w-]{20,}",
    "a SendGrid key": r"SG\.[\w-]{16,}\.[\w-]{30,}",
    "a Vault token": r"hv[sb]\.[\w-]{24,}",
    "an age key": r"AGE-SECRET-KEY-1[A-Z\d]{50,}",
    "a Telegram token": r"(?:bot)?\d{8,10}:AA[\w-]{33}",
    "a service's token": (
        r"(?:do[opr]_v1_|shp(?:at|ca|pa|ss)_|sq0(?:atp|csp)-|lin_api_|ntn_|sbp_|sb_secret_|sntry[su]_|gl(?:c|sa)_"
        r"|PMAK-|tskey-|dp\.(?:pt|st)\.|pul-|nfp_|figd_|ATATT3|AKCp)[\w=-]{24,}|dapi[\da-f]{32}"
    ),
    "a JSON web token": r"eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
}
_KEY = re.compile(
    r"\b(?=\S{19})(?<![\w-]-)(?:" + "|".join(f"({shape})" for shape in KEY_SHAPES.values()) + ")", re.ASCII
)
_LOWER_CASE_WORDS = re.compile(r"[a-z]+(?:[-_]+[a-z]{1,15})+")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?P<body>(?:(?!-----).)*+)", re.S
)
_KEY_LINE = re.compile(
    r"(?<![\\A-Za-z\d+/])[A-Za-z\d+/]{20,}+=*+(?=[\\\r\n\"']|[ \t]*+(?:$|-----|[A-Za-z\d+/]{20}))", re.M
)
_URL_PASSWORD = re.compile(r"://[^\s/:@\"']{0,200}+:(?P<value>[^\s/\"']{1,500})@[\w\[]")
_WORD = r"(?P<value>[^\s\\\"'`;&|<]++)"
_LOGINS = {
    "a password after --user": re.compile(r" (?:-u|--user)[ =][\"']?[\w.@-]{1,200}+:" + _WORD),
    "a password after -p": re.compile(
        r"(?:mysql(?:dump)? [^\n;&|]{0,200}?(?<= )-p|sshpass -p ?)[\"']?" + _WORD
    ),
    "a password as .netrc has it": re.compile(r"login \S{1,200}+\s{1,20}+password " + _WORD),
    "a password in XML": re.compile(r"<[Pp]assword>" + _WORD),
}
_CREDENTIAL = re.compile(
    r"(?:\b[Bb]earer |[Aa]uthorization[\"']?: [\"']?(?:[Bb]asic|[Tt]oken) |(?i:api-key): ?|[?&](?:api_?)?key=)"
    r"(?P<value>[\w.~+/=-]{12,}+)"
)


def find_shaped(text: str) -> Iterator[Found]:
    """Keys with a known prefix, private keys, and credentials in URLs and headers."""
    for found in (*_keys(text), *_credentials(text)):
        if not is_stand_in(text[found.start : found.end]):
            yield found


def _keys(text: str) -> Iterator[Found]:
    for key in _KEY.finditer(text):
        if not _LOWER_CASE_WORDS.fullmatch(key[0]):
            yield Found(*key.span(), list(KEY_SHAPES)[(key.lastindex or 1) - 1])
    for block in _PRIVATE_KEY.finditer(text):
        for line in _KEY_LINE.finditer(text, *block.span("body")):
            yield Found(*line.span(), "a private key")


def _credentials(text: str) -> Iterator[Found]:
    for url in _URL_PASSWORD.finditer(text):
        yield Found(*url.span("value"), "a password in a URL")
    for what, pattern in _LOGINS.items():
        for login in pattern.finditer(text):
            if is_credible(login["value"]):
                yield Found(*login.span("value"), what)
    for credential in _CREDENTIAL.finditer(text):
        is_words = re.fullmatch(r"[A-Za-z_-]+", credential["value"]) and not is_random(credential["value"])
        if not is_words:
            yield Found(*credential.span("value"), "a credential")
