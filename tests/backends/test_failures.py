import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.backends.failures import UNBILLED, failure, retry_after
from orchestrator.core.errors import AccountError, RefusalError, TransientError

GEMINI_QUOTA = "You exceeded your current quota, please check your plan and billing details. Quota exceeded for metric"


def meaning(error):
    if isinstance(error, AccountError):
        return error.kind
    if isinstance(error, RefusalError):
        return "soft"
    return "wait" if isinstance(error, TransientError) else "too long" if "too long for" in str(error) else "hard"


@pytest.mark.parametrize(
    ("status", "code", "message", "means"),
    [
        (429, "rate_limit_error", "Number of input tokens per minute exceeded. Reduce the prompt length.", "wait"),
        (429, "ramp_limit_exceeded", "", "wait"),
        (429, "", f"{GEMINI_QUOTA}: requests, limit: 10. Please retry in 3.2s.", "wait"),
        (408, "", "", "wait"),
        (500, "", "", "wait"),
        (529, "overloaded_error", "Overloaded", "wait"),
        (None, "overloaded_error", "", "wait"),
        (None, "", "We're currently experiencing high demand", "wait"),
        (429, "insufficient_quota", "", "quota"),
        (429, "credit_balance_exhausted", "", "quota"),
        (429, "billing_hard_limit_reached", "", "quota"),
        (429, "project_spend_limit_exceeded", "", "quota"),
        (429, "rate_limit_error contract_spend_limit_reached", "", "quota"),
        (429, "GenerateRequestsPerDayPerProject", f"{GEMINI_QUOTA}. Please retry in 3.2s.", "quota"),
        (400, "invalid_request_error", "Your credit balance is too low to access the API.", "quota"),
        (400, "invalid_request_error", "You have reached your specified API usage limits.", "quota"),
        (402, "", "", "quota"),
        (None, "", "Quota exceeded. Check your plan.", "quota"),
        (None, "", "Your workspace is out of credits. Add credits to continue.", "quota"),
        (None, "", "You hit your spend cap set in your workspace. Increase your spend cap to continue.", "quota"),
        (None, "", "To use Codex with your ChatGPT plan, upgrade to Plus: https://chatgpt.com/explore/plus.", "quota"),
        (None, "", "Policy-restricted capacity is unavailable. Please try again later.", "wait"),
        (None, "", "Too many open files (os error 24)", "wait"),
        (407, "", "", "login"),
        (401, "", "", "login"),
        (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.", "login"),
        (403, "permission_error ip_not_in_allowed_range", "", "login"),
        (400, "context_length_exceeded", "", "too long"),
        (400, "", "prompt is too long: 210000 tokens > 200000 maximum", "too long"),
        (400, "exceed_context_size_error", "", "too long"),
        (500, "server_error", "Context size has been exceeded.", "too long"),
        (429, "rate_limit_exceeded", "Request too large for m on tokens per min (TPM): Limit 30000", "too long"),
        (403, "model_not_found", "Project p does not have access to model m", "hard"),
        (403, "", "Your input was flagged by moderation", "soft"),
        (404, "not_found_error", "model: m", "hard"),
        (400, "", "the rate limit parameter is unknown", "hard"),
        (501, "", "", "hard"),
        (None, "", "Segmentation fault", "hard"),
    ],
)
def test_an_error_is_sorted_by_what_it_says_before_its_status(status, code, message, means):
    assert meaning(failure(message, status=status, code=code)) == means


def test_a_daily_limit_that_names_a_wait_is_waited_for():
    error = failure("Rate limit reached on requests per day (RPD)", status=429, retry_after=9)
    assert (meaning(error), error.retry_after) == ("wait", 9)


@pytest.mark.parametrize(
    ("code", "message", "seconds"),
    [
        ("", f"{GEMINI_QUOTA}{' and so on' * 200}. Please retry in 45.2s.", 45.2),
        ("[{'@type': 'google.rpc.RetryInfo', 'retryDelay': '45s'}]", "Slow down", 45),
        ("", "Rate limit reached. Please try again in 1m30.5s. Visit", 90.5),
        ("", "Rate limit reached. Please try again in 20ms.", 0.02),
        ("", "Please retry after 6 seconds.", 6),
        ("", "Please try again in 5 different ways", None),
    ],
)
def test_a_wait_in_the_body_counts_unless_a_header_gives_one(code, message, seconds):
    error = failure(message, status=429, code=code)
    assert (meaning(error), error.retry_after) == ("wait", seconds)
    assert failure(message, status=429, code=code, retry_after=2).retry_after == 2


@pytest.mark.parametrize(("said", "seconds"), [("retry in 3.2s", None), ("try again in 2h7m", 7620)])
def test_a_days_quota_does_not_come_back_in_seconds(said, seconds):
    error = failure(f"Limit on requests per day. Please {said}.", status=429)
    assert (meaning(error), error.retry_after) == ("quota", seconds)


@given(st.text(), st.none() | st.integers(100, 599), st.integers(1, 500))
def test_any_error_keeps_what_was_spent_and_has_a_bounded_message(text, status, times):
    error = failure(text * times, status=status, spent=UNBILLED)
    assert error.spent is UNBILLED
    assert len(str(error)) < 1200


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "1200"}, 1.2),
        ({"retry-after": "2", "retry-after-ms": "soon"}, 2),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "nan"}, None),
        ({"retry-after": ""}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_seconds_or_milliseconds(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_may_be_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    assert retry_after({"retry-after": formatdate(1_800_000_090, usegmt=True)}) == 90
