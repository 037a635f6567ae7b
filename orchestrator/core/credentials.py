"""Which variables may hold a credential, and which parts of a variable's value are one.

Withholding a variable from a child process costs little, so a name is enough for that. Replacing a value changes
replies, so it takes a name that only credentials have, or else a likely name and a value that looks like one.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

# How well-known services begin their keys.
KEY_PREFIX = r"\b(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|hf_|pypi-|AIza|ya29\.)"

_CREDENTIAL_NAME = re.compile(
    r"(?:API_?KEYS?|PASSWORD|PASSWD|PASSPHRASE|_PWD|SECRET_(?:ACCESS_)?KEY|ACCESS_KEY_ID"
    r"|(?:^|_)(?:DB|DATABASE|SMTP|MAIL|EMAIL|FTP|SSH|REDIS|MYSQL|POSTGRES|PG|ADMIN|ROOT|DEFAULT|PROXY|USER)_?PASS"
    r"|(?:^|_)(?:API|APP|AUTH|CLIENT|COOKIE|JWT|SESSION|SHARED|SIGNING|WEBHOOK)_?SECRET"
    r"|(?:^|_)(?:ACCESS|API|O?AUTH|BEARER|BOT|GH|GITHUB|GITLAB|HF|NPM|REFRESH|SESSION)_?TOKEN"
    r"|REDISCLI_AUTH|(?:^|_)AUTHORIZATION)(?:_?\d+)?$",
    re.IGNORECASE,
)
_LIKELY_NAME = re.compile(
    r"(?:^|_)(?:API_?KEYS?|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT|CREDENTIAL)(?:_|$)|_HEADERS$", re.IGNORECASE
)
# Under a name that ends so, a long run of words may be a secret too. In Kubernetes, some such names point to one.
_TOKEN_NAME = re.compile(r"(?:^|_)(?:TOKEN|PAT|(?<!TLS_)(?<!K8S_)(?<!PULL_)SECRET)$", re.IGNORECASE)
_TOKEN = re.compile(r"[\w.~+=-]{16,}")
# These name settings more often than credentials, so only their values tell.
_POSSIBLE_NAME = re.compile(r"(?:^|_)(?:AUTH|COOKIE|CREDENTIALS|KEYS|PASS|SECRETS|SIG|TOKENS|ACCOUNTKEY)(?:_|$)", re.I)
# A variable such as SSL_KEY_FILE says where a secret is, and GIT_CONFIG_KEY_0 is no secret at all.
_POINTER_NAME = re.compile(r"_(?:FILE|PATH|DIR|URL|ENDPOINT|BACKEND|LIMIT)$|^GIT_CONFIG_", re.IGNORECASE)
# Settings whose values can look random: those that describe a key, and keys to data.
_SETTING_NAME = re.compile(
    r"(?:_(?:ALIAS|ARN|FINGERPRINT|NAME|PREFIX|REGION|SOCK|SUFFIX|TYPE|VERSION)|(?:KEY|TOKEN)_ID"
    r"|(?:^|_)(?:CACHE|DEDUP|FOREIGN|IDEMPOTENCY|OBJECT|PARTITION|PUBLIC|ROUTING|ROW|SHARD|SORT)_KEY)$",
    re.IGNORECASE,
)

# As in POSTGRES_PASSWORD=postgres: replacing these would mangle ordinary text, numbers and hashes.
_ORDINARY = re.compile(r".{0,5}|[a-z_]{6,10}|[A-Za-z]{6,7}|[\da-f.]{6,7}")
_TEMPLATE = re.compile(r"\{\{ ?[\w'\"(].*\}\}|\{%.* %\}")
_LOCATION = re.compile(r"(?:arn:|\w+://|~?\.{0,2}/[a-z.][\w.-]*/)\S*|\S*/\S*\.[a-z][a-z\d]{1,6}")
_SHAPED = re.compile(
    KEY_PREFIX + r"[\w-]{12}|PRIVATE KEY|[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-|[A-Za-z]\S*\d{9}|\d{9}\S*[A-Za-z]"
)
_RUN = re.compile(r"[^\s_.,:;/-]{6,}")
_WORDS = re.compile(r"[a-z]*(?:[A-Z][a-z]{2,})+\d{0,4}")
_TURN = re.compile(r"[a-z][A-Z]|[A-Za-z](?=\d)|\d(?=[A-Za-z])|[!@#$%^&*+]")

_IN_URL = re.compile(r"://([^\s/:@]*)(?::([^\s/]*))?@")
_ASSIGNED = re.compile(r"""(?<![\w.-])([\w.-]+)=(?:"([^"]*)"|'([^']*)'|([^\s;,&]+))""")
_HEADER = re.compile(r"([\w-]+) *[:=] *(?:(?i:bearer|basic|token)(?: |%20))?([^\n,]+)")
_ARMOUR = re.compile(r"-----(?:BEGIN|END) [^-]*-----")


def is_secret(name: str) -> bool:
    """Whether child processes go without this variable, unless it is given to them."""
    return bool(_LIKELY_NAME.search(name) or _CREDENTIAL_NAME.search(name)) and not _POINTER_NAME.search(name)


@lru_cache(maxsize=1024)
def credentials_in(name: str, value: str, certain: bool = False) -> tuple[str, ...]:
    """The texts to keep secret, given a variable. `certain` says that it holds a key, whatever it is called."""
    texts = dict.fromkeys(_credentials(name, value.strip(), certain))
    return tuple(text for text in texts if text.endswith("==") or not _ORDINARY.fullmatch(text))


def _credentials(name: str, value: str, certain: bool = False) -> Iterator[str]:
    if len(value) < 6 or _TEMPLATE.search(value):
        return
    if name.upper().endswith("_HEADERS") and not certain:
        for header, content in _HEADER.findall(value):
            for called in (header.replace("-", "_"), "KEY"):
                yield from _credentials(called, unquote(content).strip())
    elif (fields := _fields(value)) is not None:
        yield from [value] * certain
        for key, content in fields:
            yield from _credentials(key or name, content.strip())
    elif certain or _is_credential(name, value):
        yield value
        if name.upper().endswith("KEYS"):
            yield from re.split(r"[\s,;]+", value)
        # A diff or a log puts something before each line. A PEM file may also be written with `\n` for its breaks.
        if len(lines := re.split(r"[\r\n]+|(?:\\r)?\\n" if "-----" in value else r"[\r\n]+", value)) > 1:
            yield from (line for line in map(str.strip, lines) if len(line) > 3 and not _ARMOUR.fullmatch(line))
    yield from _embedded(value)


def _is_credential(name: str, value: str) -> bool:
    if _POINTER_NAME.search(name) or (_SETTING_NAME.search(name) and "ACCESS_KEY" not in name.upper()):
        return False
    if _CREDENTIAL_NAME.search(name) or (_TOKEN_NAME.search(name) and _TOKEN.fullmatch(value)):
        return True
    return bool(_LIKELY_NAME.search(name) or _POSSIBLE_NAME.search(name)) and _looks_random(value)


def _looks_random(value: str) -> bool:
    if len(value) < 10 or _LOCATION.fullmatch(value):
        return False
    runs = [run for run in _RUN.findall(value) if not _WORDS.fullmatch(run)]
    turns = sum(len(_TURN.findall(run)) for run in runs)
    return turns >= 3 or any(len(run) >= 16 and run.isalnum() for run in runs) or bool(_SHAPED.search(value))


def _embedded(value: str) -> Iterator[str]:
    """Credentials within a URL, a connection string or a list of options."""
    for user, password in _IN_URL.findall(value) if "@" in value else ():
        if not password:
            yield from [user] * _looks_random(user)
        elif not _ORDINARY.fullmatch(password):
            yield from (password, unquote(password))
        elif password != user:
            yield value
    for key, *contents in _ASSIGNED.findall(value) if "=" in value else ():
        name, content = "_" + re.sub(r"[.-]", "_", key), "".join(contents)
        if len(content) > 5 and _is_credential(name, content):
            yield from (content, unquote(content))


def _fields(value: str) -> list[tuple[str, str]] | None:
    """The keys and texts of a JSON object, such as a service account's, most of which is no secret."""
    pairs: list[tuple[str, object]] = []
    try:
        if not value.startswith("{"):
            return None
        json.loads(value, object_pairs_hook=pairs.extend)
    except (ValueError, RecursionError):
        return None
    texts = [(key, text) for key, text in pairs if isinstance(text, str)]
    return [(re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key), text) for key, text in texts]
