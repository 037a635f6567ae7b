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
    r"|(?:_|^DB|^PG|^SSH|^SMTP|^FTP|^MAIL|^ADMIN|^ROOT|^USER)PASS|_PW"
    r"|(?:^|_)(?:API|APP|AUTH|CLIENT|COOKIE|JWT|SESSION|SHARED|SIGNING|WEBHOOK)_?SECRET"
    r"|(?:^|_)(?:ACCESS|API|O?AUTH|BEARER|BOT|GH|GITHUB|GITLAB|HF|NPM|REFRESH|SESSION)_?TOKEN"
    r"|REDISCLI_AUTH|(?:^|_)AUTHORIZATION)(?:_?\d+|_(?:DEV|TEST|STAGING|PROD|PRODUCTION|OLD|NEW))?$",
    re.IGNORECASE,
)
_LIKELY_NAME = re.compile(
    r"(?:^|_)(?:API_?KEYS?|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT|CREDENTIAL)(?:_|$)|_HEADERS$", re.IGNORECASE
)
# Under a name that ends so, a long run of words may be a secret too. In Kubernetes, some such names point to one.
_TOKEN_NAME = re.compile(r"(?:^|_)(?:TOKEN|PAT|(?<!TLS_)(?<!K8S_)(?<!PULL_)SECRET)$", re.IGNORECASE)
_TOKEN = re.compile(r"(?![a-z_.-]+[_.-](?:credentials|creds|certificate|cert|config)$)[\w.~+=-]{16,}")
# These name settings more often than credentials, so only their values tell.
_POSSIBLE_NAME = re.compile(r"(?:^|_)(?:AUTH|COOKIE|CREDENTIALS|KEYS|PASS|SECRETS|SIG|TOKENS|ACCOUNTKEY)(?:_|$)", re.I)
# A variable such as SSL_KEY_FILE says where a secret is, and GIT_CONFIG_KEY_0 is no secret at all.
_POINTER_NAME = re.compile(r"_(?:FILE|PATH|DIR|URL|ENDPOINT|BACKEND|LIMIT)$|^GIT_CONFIG_", re.IGNORECASE)
# Settings whose values can look random: those that describe a key, and keys to data.
_SETTING_NAME = re.compile(
    r"(?:_(?:ALIAS|ARN|COLUMNS?|FIELDS?|FINGERPRINT|METHOD|MODE|NAME|PREFIX|REGION|SCHEME|SOCK|SUFFIX|TYPE|VERSION)"
    r"|(?:KEY|TOKEN)_ID|(?:^|_)(?:COMPILER|FIRST|LAST|MULTI|RENDER|SECOND|SINGLE)_PASS"
    r"|(?:^|_)(?:BLOB|CACHE|DEDUP|FOREIGN|GROUP|IDEMPOTENCY|JOIN|LOOKUP|MERGE|OBJECT|PARTITION|PUBLIC|ROUTING|ROW"
    r"|SHARD|SORT|UNIQUE|UPSERT)_KEYS?)$",
    re.IGNORECASE,
)

# Letters that could be said as English: vowels, with the consonants that may begin and end a syllable round them.
_ONSET = r"(?:s?[cp][lr]|s?[ckpt]h?r?|[bfg][lr]|[dw]r|wh|s[lmnw]|tw|[bdfghjlmnrsvwz])?"
_CODA = r"(?:[lnrs]?[dkpt]|[lnrt]?ch|[lr][bfm]|[cfpx]t|[gst]h|ght|ck|ng|m[bp]|ff|ll|ss|[grw]n|mpt|[bcfglmnrwx])?s?"
_VOWELS = r"(?:[aeo][aeiouy]|i[aeo]|u[aei]|y[aeo]|[aeiouy])"
_JOINT = re.compile(rf"{_CODA}{_ONSET}|(.)\1[lr]?")
_SYLLABLES = re.compile(rf"{_ONSET}{_VOWELS}(?:[^aeiouy]+{_VOWELS})*{_CODA}e?")
# Replacing one of these would mangle ordinary text and numbers. The last are keys for servers that want none.
_ORDINARY = re.compile(r".{0,5}|[\d.]{6,7}|(?i:placeholder|not.(?:needed|required|used)|lm.studio|mariadb|mongodb)")
_LONGEST_PLAIN_WORD = 10
_TEMPLATE = re.compile(r"\{\{ ?[\w'\"(].*\}\}|\{%.* %\}")
_LOCATION = re.compile(r"(?:arn:|\w+://|~?\.{0,2}/[a-z.][\w.-]*/)\S*|\S*/\S*\.[a-z][a-z\d]{1,6}|(?:[a-z_-]{3,}/){2}\S*")
_SHAPED = re.compile(
    KEY_PREFIX + r"[\w-]{12}|PRIVATE KEY|[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-|[A-Za-z]\S*\d{9}|\d{9}\S*[A-Za-z]"
)
_RUN = re.compile(r"[^\s_.,:;/-]{6,}")
_PIECE = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])")
_DATE = re.compile(r"(?<!\d)(?:1[5-9]\d{8}(?:\d{3})?|20\d\d(?:[01]\d[0-3]\d(?:T?\d{6}Z?)?|[qQ]\d)?)(?!\d)")
_TURN = re.compile(r"[a-z][A-Z]|[A-Za-z](?=\d)|\d(?=[A-Za-z])|[!@#$%^&*+]")

# A password may hold a raw `/` or `@`, so it is read both up to the first path and up to the last `@`.
_IN_URL = re.compile(r"://([^\s/:@]*)(?::([^\s/]*))?@")
_IN_LOOSE_URL = re.compile(r"://([^\s/:@\[]*):(?!\d+/)((?:(?!://)\S)+)@")
_WEBHOOK = re.compile(r"hooks?(?![a-z])\S*/", re.IGNORECASE)
_ASSIGNED = re.compile(
    r"""(?<![\w.-])([\w.-]+) *= *(?:"([^"]*)"|'([^']*)'|\{((?:[^}]|\}\}){0,500})\}|((?:(?![\s,&][\w.-]+ *=)[^;\n])+))"""
)
_HEADER = re.compile(r"([\w-]+) *[:=] *(?:(?i:bearer|basic|token)(?: |%20))?([^\n,]+)")
_ARMOUR = re.compile(r"-----(?:BEGIN|END) [^-]*-----")


def is_secret(name: str) -> bool:
    """Whether child processes go without this variable, unless it is given to them."""
    return bool(_LIKELY_NAME.search(name) or _CREDENTIAL_NAME.search(name)) and not _POINTER_NAME.search(name)


@lru_cache(maxsize=1024)
def credentials_in(name: str, value: str, certain: bool = False) -> tuple[str, ...]:
    """The texts to keep secret, given a variable. `certain` says that it holds a key, whatever it is called."""
    texts = dict.fromkeys(_credentials(name, value.strip(), certain))
    return tuple(text for text in texts if text.endswith("==") or not _is_ordinary(text))


def _is_ordinary(text: str) -> bool:
    """As in POSTGRES_PASSWORD=postgres."""
    return bool(_ORDINARY.fullmatch(text)) or (len(text) <= _LONGEST_PLAIN_WORD and _is_word(text))


def _is_word(text: str) -> bool:
    if not (text.isalpha() and (text.isupper() or text[1:].islower())):
        return False
    letters = text.lower().replace("qu", "k")
    return bool(_SYLLABLES.fullmatch(letters)) and all(map(_JOINT.fullmatch, re.split("[aeiouy]+", letters)))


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
    if "://" in value and _WEBHOOK.search(f"{name}={value[:200]}"):
        yield from filter(_looks_random, re.split("[/?&=]", value)[3:])


def _is_credential(name: str, value: str) -> bool:
    if _POINTER_NAME.search(name) or (_SETTING_NAME.search(name) and "ACCESS_KEY" not in name.upper()):
        return False
    if _CREDENTIAL_NAME.search(name) or (_TOKEN_NAME.search(name) and _TOKEN.fullmatch(value)):
        return True
    return bool(_LIKELY_NAME.search(name) or _POSSIBLE_NAME.search(name)) and _looks_random(value)


def _looks_random(value: str) -> bool:
    # The start is enough to tell, and the patterns are slow on a long text.
    value = value[:500]
    if len(value) < 10 or _LOCATION.fullmatch(value):
        return False
    if re.search(r"[A-Za-z]\d+[!@#$%&*]|[!@#$&*]\d", value):
        return True
    runs = [run for run in _RUN.findall(value) if not _is_name(run)]
    turns = sum(len(_TURN.findall(run)) for run in runs)
    shaped = _SHAPED.search(value) and (runs or not _DATE.search(value))
    return turns >= 3 or any(len(run) >= 16 and run.isalnum() for run in runs) or bool(shaped)


def _is_name(run: str) -> bool:
    """Whether words and dates make up most of it, as in `L2CategoryID`."""
    words = [piece for piece in _PIECE.findall(run) if _is_word(piece)]
    is_long = len(run) < 8 or max(map(len, words), default=0) > 4 or _DATE.search(run)
    return bool(is_long) and len("".join(words + _DATE.findall(run))) >= 0.65 * len(run)


def _embedded(value: str) -> Iterator[str]:
    """Credentials within a URL, a connection string or a list of options."""
    for user, password in _IN_URL.findall(value) + _IN_LOOSE_URL.findall(value) if "@" in value else ():
        if not password:
            yield from [user] * _looks_random(user)
        elif not _is_ordinary(password):
            yield from (password, unquote(password))
        elif password != user:
            yield value
    for key, double, single, braced, bare in _ASSIGNED.findall(value) if "=" in value else ():
        name = "_" + re.sub(r"[.-]", "_", key)
        # With no quotes, a space or a comma may end the value or be a part of it.
        for content in double + single + braced.replace("}}", "}"), braced, bare.strip(), re.split(r"[\s,&]", bare)[0]:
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
