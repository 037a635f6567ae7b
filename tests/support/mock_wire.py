"""One scripted answer in each provider's wire format: the whole body, and the events of a stream."""

import json
import math
from dataclasses import dataclass
from uuid import uuid4


@dataclass
class ToolCall:
    name: str
    arguments: dict


@dataclass
class Answer:
    """`stop` is `length`, `refusal`, or the provider's own word. `input_tokens` includes both cache figures."""

    text: str = ""
    tool: ToolCall | None = None
    stop: str | None = None
    # The model that claims to have answered; by default, the one asked for.
    model: str | None = None
    input_tokens: int = 100
    output_tokens: int = 20
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # For OpenAI's APIs: pairs of a token, as text or bytes, and its probability.
    tokens: list | None = None
    service_tier: str | None = None


def _id(prefix):
    return f"{prefix}_{uuid4().hex}"


def messages(answer, model):
    if tool := answer.tool:
        block = {"type": "tool_use", "id": _id("toolu"), "name": tool.name, "input": tool.arguments}
        opened, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(tool.arguments)}
    else:
        block = {"type": "text", "text": answer.text}
        opened, delta = {**block, "text": ""}, {"type": "text_delta", "text": answer.text}
    stop = {None: "tool_use" if tool else "end_turn", "length": "max_tokens"}.get(answer.stop, answer.stop)
    usage = {
        "input_tokens": answer.input_tokens - answer.cache_read_tokens - answer.cache_write_tokens,
        "cache_read_input_tokens": answer.cache_read_tokens,
        "cache_creation_input_tokens": answer.cache_write_tokens,
        "output_tokens": answer.output_tokens,
    }
    if answer.service_tier:
        usage["speed" if answer.service_tier == "fast" else "service_tier"] = answer.service_tier
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model, "stop_sequence": None}
    start = {**head, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    return {**head, "content": [block], "stop_reason": stop, "usage": usage}, [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": opened},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop, "stop_sequence": None},
            "usage": {"output_tokens": answer.output_tokens},
        },
        {"type": "message_stop"},
    ]


def _openai_usage(answer, read, written):
    cache = {"cached_tokens": answer.cache_read_tokens, "cache_write_tokens": answer.cache_write_tokens}
    return {
        f"{read}_tokens": answer.input_tokens,
        f"{read}_tokens_details": cache,
        f"{written}_tokens": answer.output_tokens,
        f"{written}_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": answer.input_tokens + answer.output_tokens,
    }


def _logprobs(answer):
    pairs = [(token if isinstance(token, bytes) else token.encode(), p) for token, p in answer.tokens or ()]
    return [
        {"token": data.decode(errors="replace"), "bytes": list(data), "logprob": math.log(p), "top_logprobs": []}
        for data, p in pairs
    ]


def completions(answer, model):
    message = {"role": "assistant", "content": answer.text}
    if tool := answer.tool:
        function = {"name": tool.name, "arguments": json.dumps(tool.arguments)}
        message["tool_calls"] = [{"index": 0, "id": _id("call"), "type": "function", "function": function}]
    if answer.stop == "refusal":
        message |= {"content": None, "refusal": answer.text}
    stop = {None: "tool_calls" if tool else "stop", "refusal": "stop"}.get(answer.stop, answer.stop)
    usage = _openai_usage(answer, "prompt", "completion")
    head = {"id": _id("chatcmpl"), "object": "chat.completion", "created": 1, "model": model}
    head["service_tier"] = answer.service_tier
    choice = {"index": 0, "logprobs": answer.tokens and {"content": _logprobs(answer)}}
    chunk = {**head, "object": "chat.completion.chunk"}
    return {**head, "choices": [{**choice, "message": message, "finish_reason": stop}], "usage": usage}, [
        {**chunk, "choices": [{**choice, "delta": message, "finish_reason": None}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
        "[DONE]",
    ]


def responses(answer, model):
    if tool := answer.tool:
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": tool.name}
        item["arguments"] = json.dumps(tool.arguments)
        deltas = []
    else:
        part = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": _logprobs(answer)}
        if answer.stop == "refusal":
            part = {"type": "refusal", "refusal": answer.text}
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": [part]}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        deltas = [{"type": "response.output_text.delta", **place, "delta": answer.text}]
    item["status"] = "completed"
    reason = {"length": "max_output_tokens", "refusal": None}.get(answer.stop, answer.stop)
    head = {"id": _id("resp"), "object": "response", "created_at": 1, "model": model}
    whole = {
        **head,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [item],
        "service_tier": answer.service_tier,
        "usage": _openai_usage(answer, "input", "output"),
    }
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item if tool else {**item, "content": []}},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": f"response.{whole['status']}", "response": whole},
    ]
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def gemini(answer, model):
    tool = answer.tool
    part = {"functionCall": {"name": tool.name, "args": tool.arguments}} if tool else {"text": answer.text}
    stop = {None: "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}.get(answer.stop, answer.stop)
    whole = {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": stop}],
        "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": answer.input_tokens,
            "cachedContentTokenCount": answer.cache_read_tokens,
            "candidatesTokenCount": answer.output_tokens,
            "totalTokenCount": answer.input_tokens + answer.output_tokens,
        },
    }
    return whole, [whole]


DIALECTS = {dialect.__name__: dialect for dialect in (messages, completions, responses, gemini)}
