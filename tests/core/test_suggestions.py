import pytest

from orchestrator.core.errors import did_you_mean

KEYS = ("prompt", "agent", "needs", "after", "when", "follows", "for_each", "timeout", "tier", "max_tokens", "model")


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "promt": "prompt",
        "pormpt": "prompt",
        "Needs": "needs",
        "need": "needs",
        "foreach": "for_each",
        "for-each": "for_each",
        "maxTokens": "max_tokens",
        "max_output_tokens": "max_tokens",
        "timeout_seconds": "timeout",
        "follow": "follows",
        "wehn": "when",
    }.items(),
)
def test_a_slip_gets_the_name_that_was_meant(typed, meant):
    assert did_you_mean(typed, KEYS) == f" Did you mean '{meant}'?"


@pytest.mark.parametrize("typed", ["retries", "attach", "depends_on", "output", "tools", "title", "filter", "x", ""])
def test_another_word_gets_no_suggestion(typed):
    assert did_you_mean(typed, KEYS) == ""
