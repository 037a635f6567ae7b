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


def test_the_variables_whose_values_are_in_a_text_are_named():
    secrets = Secrets({"A_TOKEN": "a1B2c3D4e5F6g7H8", "B_TOKEN": "z9Y8x7W6v5U4t3S2"})
    assert secrets.found("it is z9Y8x7W6v5U4t3S2") == ["B_TOKEN"]
    assert secrets.found("it is [redacted:A_TOKEN]") == []
