"""A content filter's error is a refusal, in each provider's form."""

import json

import pytest

from orchestrator import Orchestrator, Task
from orchestrator.backends import create_backend
from orchestrator.backends.failures import failure
from orchestrator.core.errors import RefusalError
from orchestrator.core.workflows import BackendSpec
from tests.support.mock_api import HttpError, MockApi, Raw

FILTERED = {
    "openai": (400, {"code": "content_policy_violation", "message": "Your request was rejected."}),
    "openai prompt": (400, {"code": "invalid_prompt", "message": "Invalid prompt: your prompt was flagged as unsafe."}),
    "openai cyber": (400, {"code": "cyber_policy", "message": "No."}),
    "azure": (400, {"code": "content_filter", "param": "prompt", "message": "The response was filtered."}),
    "azure inner": (
        400,
        {"code": "BadRequest", "message": "No.", "innererror": {"code": "ResponsibleAIPolicyViolation"}},
    ),
    "anthropic": (400, {"type": "invalid_request_error", "message": "Output blocked by content filtering policy"}),
    "gemini": (400, {"code": 400, "status": "INVALID_ARGUMENT", "message": "Request blocked: PROHIBITED_CONTENT"}),
    "openrouter": (403, {"code": 403, "message": "No.", "metadata": {"reasons": ["x"], "flagged_input": "a"}}),
    "openrouter refusal": (403, {"code": 403, "message": "No.", "metadata": {"error_type": "refusal"}}),
    "openrouter upstream": (
        400,
        {"message": "Provider returned error", "metadata": {"raw": '{"code":"content_filter"}'}},
    ),
    "litellm": (400, {"code": "400", "message": "litellm.ContentPolicyViolationError: OpenAIException - No."}),
    "xai": (403, "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO"),
    "deepseek": (400, {"code": "invalid_request_error", "message": "Content Exists Risk"}),
    "alibaba": (400, {"code": "data_inspection_failed", "message": "No."}),
}


async def climb(kind, answer):
    with MockApi(lambda request: answer if request.model == "small" else "fine") as api:
        backend = create_backend(BackendSpec(kind, base_url=f"{api.url}/v1"))
        run = await Orchestrator(backend).run([Task("t", prompt="Sum up", ladder=["small", "big"])])
    return run.tasks["t"], [request.model for request in api.requests]


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
@pytest.mark.parametrize(("status", "error"), FILTERED.values(), ids=FILTERED)
async def test_a_filtered_prompt_goes_to_the_next_rung_and_costs_nothing(kind, status, error):
    task, asked = await climb(kind, HttpError(status, body={"error": error}))
    assert (task.status, task.output, asked) == ("succeeded", "fine", ["small", "big"])
    assert (task.attempts[0].outcome, task.attempts[0].cost_usd) == ("soft", 0)


async def test_a_filters_error_inside_a_200_goes_to_the_next_rung():
    task, asked = await climb("openai", Raw({"error": FILTERED["openrouter"][1]}))
    assert (task.status, asked) == ("succeeded", ["small", "big"])


@pytest.mark.parametrize(("status", "error"), FILTERED.values(), ids=FILTERED)
@pytest.mark.parametrize("spell", [json.dumps, str])
def test_a_recipe_that_passes_on_the_whole_body_gets_a_refusal(status, error, spell):
    assert isinstance(failure(spell({"error": error}), status=status), RefusalError)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "invalid_prompt: messages must not be empty"),
        (400, "Unknown parameter: 'content_filter'."),
        (400, "Invalid value for safety_identifier"),
        (403, "Your resource has been temporarily blocked for behavior that may violate our content policy."),
        (429, "Rate limit reached for content moderation"),
        (500, "content_filter_error: The contents are not filtered"),
        (503, "The content filter is temporarily unavailable"),
    ],
)
def test_other_trouble_is_no_refusal_although_it_names_a_filter(status, message):
    assert not isinstance(failure(message, status=status), RefusalError)
