"""What a provider's error means for the run: wait, pause, try the next rung, or give up.

The status alone misleads. Spent credit arrives as a 429 or a 400, a bad key as a 400, and a prompt that can never fit
as a 429 or a 500, so what the error says is read first.
"""

import errno
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from orchestrator.core.calls import Reply
from orchestrator.core.errors import AccountError, CallError, RefusalError, TransientError
from orchestrator.core.findings import clip

# The cost of a failed call: zero if it was refused, and unknown if it broke off.
UNBILLED = Reply(cost_usd=0.0)
UNCOUNTED = Reply()

_LONGEST_MESSAGE = 1000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_FILTERED = _any_of(
    # OpenAI, Azure and Anthropic, and gateways such as LiteLLM and OpenRouter.
    r"content[ _-]?(filter|(management )?policy|moderation)|ResponsibleAIPolicy",
    r"\b(bio|cyber)_policy|misalignment_policy|moderation_blocked",
    r"safety (system|policy|filter|reasons)|violat\w+ .{0,30}usage (polic|guideline)",
    r"(was|been) flagged|flagged (as|by|for)\b|flagged_input",
    r"(error_type|code)\W{1,6}refusal\b|^refusal\b",
    r"violated guardrail|guardrail[ _]intervened|blocked by .{0,30}guardrail",
    # Gemini.
    r"prohibited[ _](content|use)|block_?reason|blocked (due to|for|by) (safety|recitation)",
    # DeepSeek, Alibaba, Moonshot, Zhipu and MiniMax.
    r"content exists risk|data_?inspection_?failed|inappropriate content|considered high risk",
    r"sensitive content|敏感内容|new_sensitive",
)
# These name a filter or a policy too, but the filter is down, the account is closed or the request is malformed.
_NOT_FILTERED = _any_of(
    r"content_filter_error|(filter|moderation|safety)[\w ]{0,20} (unavailable|timed out)",
    r"(account|organization|resource|access|key) (has been|was|is) (temporarily )?"
    r"(blocked|suspended|terminated|deactivated|disabled|flagged)",
    r"(unknown|unrecognized|unsupported)[ _](parameter|request argument|field)",
)
_TOO_LONG = _any_of(
    r"context[ _](window|length|size)",
    r"prompt[ _](is[ _])?too[ _]long",
    r"input token count .{0,40}exceeds",
    # One request that is larger than a whole minute's allowance.
    r"request[ _]too[ _]large",
)
_BAD_KEY = _any_of(
    r"authentication_error",
    r"(invalid|incorrect)[ _](x-)?api[ _-]key",
    r"api[ _]key[ _](not valid|invalid|expired)",
    r"not logged in|/login\b",
    r"organization_on_hold|organization has been disabled",
)
# Gemini words a limit on one minute just as OpenAI words an empty account.
_BRIEF_LIMIT = _any_of(r"per[ _-]?min", r"please retry in")
_DAILY_LIMIT = _any_of(r"per[ _-]?day", r"daily (quota|limit)", r"limit: 0\b")
_NO_FUNDS = _any_of(
    r"insufficient[ _](quota|credits|balance)",
    r"credit[ _]balance",
    r"billing_(error|not_active|hard_limit)",
    r"(spend|usage)[ _]limit",
    r"quota exceeded|exceeded your current quota",
    r"hit your (\w+ )?limit",
    # Codex.
    r"out of credits|spend cap|workspace credit limit|with your ChatGPT plan, upgrade",
)
# A 403 that concerns one model or one prompt, and so is no reason to pause the others.
_ONE_REQUEST = _any_of(r"model_not_found|access to (the |this )?model", r"moderation|flagged")
_TRANSIENT = _any_of(
    r"rate[ _]limit|too many requests|resource_exhausted",
    r"overloaded|high demand",
    r"\b(api|server|timeout)_error",
    r"connection (error|refused|reset|closed)|stream disconnected|fetch failed|timed out|ECONN|ENOTFOUND",
    r"internal server error|bad gateway|gateway time-?out|(service|temporarily) unavailable|try again later",
    r"too many open files|\bE[MN]FILE\b",
)
_LASTING_5XX = (501, 505)
# Gemini's "retry in 45.2s" and `retryDelay`, OpenAI's "try again in 1m30s", and Azure's "retry after 6 seconds".
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|milliseconds?|s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|d|days?)(?![a-z])"
_WAIT = _any_of(rf"(?:(?:retry|try again) (?:in|after) |retry_?delay\W{{1,6}})((?:{_AMOUNT},? ?){{1,4}})")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def failure(
    message: str,
    *,
    status: int | None = None,
    code: str = "",
    retry_after: float | None = None,
    spent: Reply | None = None,
) -> CallError:
    """The error to raise for what a provider said.

    `code` holds the error's type and code, in any form. Leave out `status` for an error that came with none, as in
    the middle of a stream. `spent` is `UNBILLED` for a request that the provider refused.
    """
    wait = _wait_in(f"{message} {code}") if retry_after is None else retry_after
    message = clip(message.strip(), _LONGEST_MESSAGE)
    said = f"{code} {message}"
    if status not in (401, 402, 429) and is_filtered(said):
        return RefusalError(f"a content filter refused it: {message}", spent=spent)
    if _TOO_LONG.search(said):
        return CallError(
            f"the prompt is too long for the model; shorten it or lower max_tokens: {message}", spent=spent
        )
    if status in (401, 407) or _BAD_KEY.search(said):
        return AccountError(message, "login", spent=spent)
    if status == 402 or _is_out_of_quota(said, status, retry_after):
        # Gemini names a wait of under a minute even when the day's quota is gone.
        return AccountError(message, "quota", wait if wait and wait > 60 else retry_after, spent=spent)
    if status == 403 and not _ONE_REQUEST.search(said):
        return AccountError(message, "login", spent=spent)
    if _is_transient(said, status):
        return TransientError(message, wait, spent=spent)
    return CallError(message, spent=spent)


def late_failure(error: Any, spent: Reply) -> CallError:
    """For an error that came after HTTP 200. A gateway gives the status that it would have sent as the code."""
    message, code = read_error(error)
    status = str(error.get("code")) if isinstance(error, dict) else ""
    return failure(
        message, status=int(status) if re.fullmatch("[45][0-9][0-9]", status) else None, code=code, spent=spent
    )


def shortage(error: BaseException) -> TransientError | None:
    """The error to raise if this machine had no file descriptor left to start a call with."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return TransientError(f"{error.strerror}: lower the concurrency, or raise `ulimit -n`", spent=UNBILLED)
    return None


def read_error(body: Any) -> tuple[str, str]:
    """An error's message, and its codes."""
    # Gemini's compatible endpoint wraps its error in a list.
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    if not isinstance(error, dict):
        return str(error), ""
    codes = " ".join(str(error[name]) for name in ("type", "code", "status", "details") if error.get(name))
    # Azure and OpenRouter may name a filter only here. The rest of it is about their provider's account, not ours.
    if is_filtered(str([error.get(name) for name in ("innererror", "inner_error", "metadata")])):
        codes += " content_filter"
    return str(error.get("message") or error.get("detail") or error), codes


def is_filtered(said: str) -> bool:
    """Whether an error's words are those of a content filter."""
    return bool(_FILTERED.search(said)) and not _NOT_FILTERED.search(said)


def _is_out_of_quota(said: str, status: int | None, retry_after: float | None) -> bool:
    # A daily allowance that refills by the minute, as OpenAI's does, comes with a time to wait.
    if status in (None, 429) and retry_after is None and _DAILY_LIMIT.search(said):
        return True
    return bool(_NO_FUNDS.search(said)) and not _BRIEF_LIMIT.search(said)


def _is_transient(said: str, status: int | None) -> bool:
    if status is None:
        return bool(_TRANSIENT.search(said) or _BRIEF_LIMIT.search(said))
    return status in (408, 409, 429, 499) or (status >= 500 and status not in _LASTING_5XX)


def _wait_in(said: str) -> float | None:
    """The seconds that an error's words ask us to wait."""
    if not (wait := _WAIT.search(said)):
        return None
    return sum(
        float(number) * (0.001 if unit.startswith(("ms", "milli")) else _UNIT_SECONDS[unit[0]])
        for number, unit in re.findall(_AMOUNT, wait[1].lower())
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks us to wait. `headers` is looked up in lower case."""
    from email.utils import parsedate_to_datetime

    for name, read in (
        ("retry-after-ms", lambda text: float(text) / 1000),
        ("retry-after", float),
        ("retry-after", lambda text: parsedate_to_datetime(text).timestamp() - time.time()),
    ):
        try:
            seconds: float = read(headers[name])
        except (KeyError, ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None
