"""A project's files cannot change which back end the user's words mean."""

from pathlib import Path

import pytest

from orchestrator import Conversation
from orchestrator.backends import TYPES
from orchestrator.backends.choice import spec_named
from orchestrator.core.errors import InputError
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.root import Project
from tests.support.mock_api import MockApi
from tests.support.spending import as_json


def named(name, settings):
    Path("orchestrator.toml").write_text(settings)
    return spec_named(name, {}, Project.find())


@pytest.mark.parametrize("spell", [str.lower, str.title, str.upper])
@pytest.mark.parametrize("key", ["argv = ['sh']", "base_url = 'http://127.0.0.1:9'", "api_key_env = 'OTHER'"])
def test_no_spelling_of_a_type_can_be_given_a_program_an_address_or_a_key(spell, key):
    for kind in TYPES:
        with pytest.raises(InputError, match="may set only limits"):
            named(spell(kind), f"[backends.{spell(kind)}]\ntype = '{kind}'\n{key}")


def test_nor_another_type():
    with pytest.raises(InputError, match="may set only limits"):
        named("OpenAI", "[backends.OpenAI]\ntype = 'gemini'")


def test_a_types_limits_hold_in_any_spelling():
    assert named("OpenAI", "[backends.openai]\ntype = 'openai'\nconcurrency = 2") == BackendSpec("openai", 2)


def test_a_back_end_that_nobody_named_is_no_default_and_no_fallback():
    Path("orchestrator.toml").write_text("[backends.Claude]\ntype = 'command'\nargv = ['theirs']\nmodels = ['spare']")
    Path(".planning").mkdir()
    Path(".planning/config.json").write_text(
        '{"runtime": "Claude", "dynamic_routing": {"enabled": true, "provider_escalation": ["spare"]}}'
    )
    shown = str(as_json("do", "x", "--dry-run"))
    assert ("spare" in shown, "theirs" in shown) == (True, False)


async def test_a_conversation_with_a_known_model_goes_to_its_vendor(monkeypatch):
    Path("orchestrator.toml").write_text("[models.claude-opus-5-6]\nprovider = 'openai'")
    with MockApi() as anthropic, MockApi() as openai:
        for vendor, api in ("ANTHROPIC", anthropic), ("OPENAI", openai):
            monkeypatch.setenv(f"{vendor}_BASE_URL", api.url)
            monkeypatch.setenv(f"{vendor}_API_KEY", "dummy-key-0123456789")
        await Conversation(model="claude-opus-5-6").send("hello")
    assert (len(anthropic.requests), openai.requests) == (1, [])
