"""What it means that a model stopped as it did."""

# Why a model stopped, in the words of all three APIs and of the servers that imitate them.
_FINISHED = ("", "end_turn", "stop_sequence", "stop", "completed", "eos", "eos_token", "end", "complete")
_AT_LIMIT = ("max_tokens", "max_output_tokens", "length")
_REFUSED = ("refusal", "content_filter")
# These are the server's trouble, and say nothing about the model.
BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource", "failed", "cancelled", "in_progress")


def incomplete(stop: str | None, max_tokens: int) -> str | None:
    """Why a reply that ended for this reason is not a whole answer, or None if it is."""
    stop = (stop or "").lower()
    if stop in _FINISHED:
        return None
    if stop in _AT_LIMIT:
        return f"the reply was cut off (max_tokens is {max_tokens})"
    return "the model refused to answer" if stop in _REFUSED else f"the reply stopped early: {stop}"
