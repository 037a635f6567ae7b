import base64
import json
import random
import string
import uuid
from urllib.parse import quote, quote_plus

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.findings import clip, one_line
from orchestrator.core.gaps import Gap, MissingSecretError, put_back, take_out
from orchestrator.core.secrets import Secrets, is_secret

KEY = "sk-test-0123456789"
LINES = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(3)] + ["Xw=="]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *LINES, "-----END PRIVATE KEY-----"])
SPELLINGS = [
    str,
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: json.dumps(json.dumps(text).replace("/", "\\/")),
    lambda text: "".join(f"\\u{unit}" for unit in text.encode("utf-16-be").hex(" ", 2).upper().split()),
    repr,
    ascii,
    lambda text: repr(text.encode()),
    quote,
    quote_plus,
    lambda text: quote(quote(text, "")),
]


@pytest.mark.parametrize(
    "setting",
    [
        "PARTITION_KEY=customer_id",
        "KEY_NAME=myapp-prod",
        "KMS_KEY_REGION=us-east-1",
        "KMS_KEY_ID=1234abcd-12ab-34cd-56ef-1234567890ab",
        "MAX_TOKEN_COUNT=10000000",
        "SORT_KEY=created_at_utc",
        "CACHE_KEY_PREFIX=v2:a1b2c3d4e5",
        "TOKEN_TYPE=urn:ietf:params:oauth:token-type:jwt",
        "PRIMARY_KEY=CustomerAccountIdentifier",
        "JOIN_KEY=order_id,line_number",
        "S3_KEY=exports/2024/part-000000001.parquet",
        "SECRET_ID=prod/billing/database",
        "TLS_SECRET=myapp-prod-certificate",
        "MERGE_KEY=customeraccountnumber",
        "BUSINESS_KEY=customeraccountnumber",
        "JOIN_KEY=L2CategoryID",
        "DIMENSION_KEY=L2CategoryID",
        "PRIMARY_KEY=order_id_2024q1v2",
        "S3_KEY=raw/events/2024/01/31/run1706659200",
        "S3_KEY=raw/events/9f86d081884c7d65",
        "STATE_KEY=run1706659200",
        "AUTH_MODE=OAuth2ClientCredentials",
        "AUTH_FLOW=OAuth2ClientCredentials",
        "DB_SECRET=prod-warehouse-credentials",
        "RENDER_PASS=shadow_map",
        "OPENAI_API_KEY=placeholder",
        "DB_PASSWORD=warehouse",
        "DB_PASSWORD=airflow",
        "DB_PASSWORD=password",
        "DB_PASSWORD=123456",
        "REGISTRY=https://example.com:8443/@scope/package",
        "WEBHOOK_URL=https://example.com/hooks/notifications",
        "EOS_TOKEN=<|endoftext|>",
        "API_KEY_HEADER=X-Api-Key",
        "PASSWORD_MIN_LENGTH=10000000",
        "CORS_ALLOW_HEADERS=Content-Type,Authorization",
        "EXTRA_HEADERS=Accept: application/json",
        "SSL_KEY_FILE=/etc/ssl/a.pem",
        "SSH_AUTH_SOCK=/tmp/ssh-a1B2c3D4e5/agent.1234",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/me/app-a1b2c3d4e5f6.json",
        "OLDPWD=/home/me/a1b2c3d4",
        "POSTGRES_PASSWORD=postgres",
        "DATABASE_URL=postgres://postgres:postgres@localhost/app",
        "REMOTE=ssh://git@example.com/app.git",
        "DEPLOY_API_KEY={{ inputs.deploy_key }}",
    ],
)
def test_a_setting_changes_no_text(setting):
    name, value = setting.split("=", 1)
    text = f"use {value} here"
    assert Secrets({name: value}).redact(text) is text


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("MISTRAL_API_KEY", "{}", "only-plain-words"),
        ("AWS_SECRET_ACCESS_KEY", "{}", "/wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
        ("PGPASSWORD", "{}", "correct horse battery"),
        ("MYSQL_PWD", "{}", "hunter2"),
        ("DEPLOY_TOKEN", "{}", "only-plain-words"),
        ("DB_PASS", "{}", "Winter2024"),
        ("DB_PASSWORD", "{}", "xkqjzmwpvt"),
        ("DB_PASSWORD", "{}", "kXqPzRw"),
        ("DB_PASSWORD", "{}", "a3f9c2"),
        ("DB_PASSWORD_PROD", "{}", "Winter2024"),
        ("PASSWORD_OF_READER", "{}", "Winter2024!"),
        ("SNOWFLAKE_PASS", "{}", "Winter2024!"),
        ("DATABASE_URL", "postgres://app:{}@db/app", "Ab3/xY9+kLm2"),
        ("DATABASE_URL", "postgres://app:{}@db/app", "p@ss/word"),
        ("DATABASE_URL", "postgres://app:{}@db/app?owner=me@example.com", "Winter2024"),
        ("ODBC", "UID=app;PWD={{{}}};", "Wint;er2024!"),
        ("CONNECTION", "Server=db;Password = {};", "Winter2024!"),
        ("CONNECTION", "Server=db;Password={};Pooling=true", "Win,ter 2024&x"),
        ("CONNECTION", "host=db password={} dbname=app", "Winter2024"),
        ("JAVA_OPTS", "-Ddb.password={} -verbose", "Winter2024"),
        ("SLACK_WEBHOOK_URL", "https://example.com/services/T000/B000/{}", "Xk29dLq8Zp3mN7vB"),
        ("ALERTS", "https://example.com/api/webhooks/1234/{}", "Xk29dLq8Zp3mN7vB"),
        ("DEPLOY_KEY", "{}", "9f86d081884c7d65"),
        ("VAULT_SECRET_ID", "{}", str(uuid.UUID(int=7**45))),
        ("API_KEYS", "first-0123456789,{}", "second-0123456789"),
        ("DATABASE_URL", "postgres://app:{}@db:5432/app", "Winter2024"),
        ("REDIS_URL", "redis://:p%40ss%2Fword@cache", "p@ss/word"),
        ("BROKER_URL", "{}", "amqp://app:rabbit@queue"),
        ("MIRROR", "https://{}@example.com/app.git", "ghp_a1B2c3D4e5F6g7H8"),
        ("JDBC_URL", "jdbc:mysql://db/app?user=app&password={}&ssl=true", "Winter2024"),
        ("CONNECTION", "Server=db;User Id=app;Password={};", "Winter2024"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "team=data,Authorization=Bearer%20{}", "only-plain-words"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: data\nX-Gateway: {}", "a1B2c3D4e5F6g7H8"),
        ("SERVICE_ACCOUNT", '{{"type": "service_account", "clientSecret": "{}"}}', "only-plain-words"),
    ],
)
def test_a_credential_is_replaced_and_named(name, value, secret):
    secrets = Secrets({name: value.format(secret)})
    assert secrets.redact(f"a service_account has {secret}.") == f"a service_account has [redacted:{name}]."
    assert secrets.found(secret) == [name]
    assert secrets.found(f"[redacted:{name}]") == []


@pytest.mark.parametrize(
    "alphabet", [string.hexdigits[:16], string.ascii_letters, string.ascii_letters + "0123456789-_"]
)
def test_generated_keys_look_like_secrets(alphabet):
    chance = random.Random(0)
    keys = ["".join(chance.choices(alphabet, k=32)) for _ in range(500)]
    assert [key for key in keys if not Secrets({"DEPLOY_KEY": key}).found(key)] == []


def test_a_variable_named_as_a_key_counts_whatever_it_is_called():
    assert Secrets({"GATEWAY": "only-plain-words"}, ["GATEWAY"]).redact("only-plain-words") == "[redacted:GATEWAY]"


def test_a_short_generated_key_is_seldom_taken_for_a_word():
    chance = random.Random(0)
    keys = ["".join(chance.choices(string.ascii_lowercase, k=10)) for _ in range(1000)]
    assert sum(not Secrets({"GATEWAY": key}, ["GATEWAY"]).found(key) for key in keys) < 20


def test_a_name_is_enough_to_withhold_a_variable():
    assert all(map(is_secret, ["PARTITION_KEY", "GITHUB_TOKEN", "PGPASSWORD", "MYSQL_PWD"]))
    assert not any(map(is_secret, ["PWD", "OLDPWD", "SSL_KEY_FILE", "SSH_AUTH_SOCK", "DATABASE_URL"]))


@given(st.text("aZ9 /\\\"'%+&<\té😀", min_size=1, max_size=12), st.sampled_from(SPELLINGS))
def test_a_secret_is_found_however_it_is_escaped(middle, spell):
    secret = f"Qq1{middle}Ww2"
    redacted = Secrets({"DB_PASSWORD": secret}).redact(spell(secret))
    assert redacted.strip("b'\"\\") == "[redacted:DB_PASSWORD]"


@pytest.mark.parametrize("spell", [*SPELLINGS, lambda text: "".join(f"+{line}\r\n" for line in text.splitlines())])
def test_no_line_of_a_long_secret_survives(spell):
    secrets = Secrets({"DEPLOY_KEY": PEM})
    for text in (PEM, *LINES):
        redacted = secrets.redact(spell(text))
        assert "[redacted:DEPLOY_KEY]" in redacted
        assert not any(spell(line).strip("b+'\"\\\r\n") in redacted for line in LINES)
    assert secrets.redact("-----BEGIN PRIVATE KEY-----") == "-----BEGIN PRIVATE KEY-----"


def test_keys_of_mappings_are_redacted():
    assert Secrets({"TOKEN": KEY}).redact_all({KEY: [KEY, 3]}) == {"[redacted:TOKEN]": ["[redacted:TOKEN]", 3]}


def test_an_unchanged_text_is_the_same_object():
    text = "naïve 100% \\n"
    assert Secrets({"TOKEN": KEY}).redact(text) is text


@pytest.mark.parametrize("shorten", [one_line, lambda text: clip(text, 400)])
def test_no_cut_leaves_a_part_of_a_secret(shorten):
    with Secrets({"TOKEN": KEY}).in_use():
        for pad in range(170, 210):
            cut = shorten("." * pad + KEY + "." * 900 + KEY + "." * pad)
            assert "sk-" not in cut
            assert "6789" not in cut


TEXTS = st.lists(st.sampled_from([KEY, "[redacted:TOKEN]", "p%40ss%2Fword", "p@ss/word", " ", "é"])).map("".join)


@given(st.recursive(TEXTS | st.integers(), lambda inner: st.lists(inner) | inner.map(lambda one: {KEY: one, "a": one})))
def test_what_was_taken_out_comes_back_and_a_quoted_marker_stays(data):
    variables = {"TOKEN": KEY, "DB_PASSWORD": "p@ss/word"}
    stored = json.dumps(msgspec.to_builtins(take_out(data, Secrets(variables))))
    assert KEY not in stored
    assert "word" not in stored
    kept, gaps = json.loads(stored)
    assert put_back(kept, msgspec.convert(gaps, list[Gap]), variables) == data


def test_a_gap_is_filled_only_with_the_value_that_was_there():
    kept, gaps = take_out(KEY, Secrets({"TOKEN": KEY}))
    with pytest.raises(MissingSecretError, match="TOKEN has another value"):
        put_back(kept, gaps, {"TOKEN": KEY + "0"})
    with pytest.raises(MissingSecretError, match="TOKEN is not set"):
        put_back(kept, gaps, {})
    with pytest.raises(MissingSecretError):
        put_back(kept, [Gap(0, 0, "TOKEN", "")], {"TOKEN": KEY})
