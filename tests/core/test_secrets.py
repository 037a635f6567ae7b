from orchestrator.core.secrets import Secrets

KEY = "sk-test-0123456789"


def test_secret_values_are_replaced_and_ordinary_words_are_not():
    secrets = Secrets({"MY_API_KEY": KEY, "POSTGRES_PASSWORD": "postgres", "SSL_KEY_FILE": "/etc/ssl/a.pem"})
    assert secrets.redact(f"{KEY} postgres /etc/ssl/a.pem") == "[redacted:MY_API_KEY] postgres /etc/ssl/a.pem"


def test_a_variable_named_as_a_key_counts_whatever_it_is_called():
    assert KEY not in Secrets({"GATEWAY": KEY}, ["GATEWAY"]).redact(KEY)


def test_stored_inputs_get_their_values_back():
    secrets, source = Secrets({"TOKEN": KEY}), {"inputs": {"auth": [f"Bearer {KEY}", 3]}}
    stored = secrets.redact_all(source)
    assert KEY not in str(stored)
    assert secrets.restore_all(stored) == source
