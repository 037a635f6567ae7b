import pytest

from orchestrator.backends.served import served_warnings


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("gpt-6-luna", "gpt-6-luna-2026-11-03"),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
        ("claude-opus-5-6[1m]", "claude-opus-5-6"),
        ("claude-haiku-4-5", "anthropic/claude-haiku-4.5"),
        ("gemini-flash-latest", "models/gemini-flash-002"),
        ("llama3", "Llama3:latest"),
        ("sonnet", "claude-sonnet-5-6"),
        ("inherit", "anything"),
        ("gpt-6-luna", None),
    ],
)
def test_a_snapshot_or_another_spelling_is_the_same_model(asked, served):
    assert served_warnings(asked, served) == ()


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("claude-sonnet-5-6", "claude-sonnet-4-6"),
        ("claude-opus-4", "claude-opus-4-1-20250805"),
        ("o3", "o3-mini"),
        ("qwen3:32b", "qwen3:8b"),
        ("opus", "claude-sonnet-5-6"),
    ],
)
def test_another_version_or_size_is_a_warning_that_names_both(asked, served):
    assert served_warnings(asked, served) == (f"asked for the model {asked}, but {served} answered",)
