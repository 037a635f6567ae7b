"""What goes into a request to a model's API, whichever of the three it is. No I/O."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from orchestrator.backends import file_limits, stated_confidence
from orchestrator.backends.confidence import Asked, ConfidenceSources
from orchestrator.backends.endpoint import Endpoint, Vendor
from orchestrator.backends.extras import check_extras, filled_headers, merged, sets_format, variables_in
from orchestrator.backends.failures import UNBILLED
from orchestrator.backends.native_schemas import Dialect, Native, native_form
from orchestrator.backends.prompt_parts import Part, Prompt, prompt_of, quoted
from orchestrator.backends.refused_options import Option, RefusedOptions
from orchestrator.core.attachments import Attachment
from orchestrator.core.calls import NO_MODEL, Backend, Call, Usage
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.workflows import BackendSpec

# Reasoning counts towards the limit, so more effort gets more room. A compatible server may have a small context.
_MAX_TOKENS = 16_000
_MAX_TOKENS_AT: dict[str | None, int] = {"high": 32_000, "xhigh": 64_000, "max": 64_000}
_MAX_TOKENS_ELSEWHERE = 8_000
_ROOMY_TOKENS = 4096
# What a chat template adds: a preamble of its own, and marks around each turn.
_TEMPLATE_TOKENS = 1024
_TURN_TOKENS = 16
# Anthropic's SDK wants a stream for a reply that may take ten minutes, at its estimate of 128,000 tokens an hour.
_MOST_UNSTREAMED = 128_000 // 6
_VENDORS_KEY = re.compile(r"(?:ANTHROPIC|OPENAI)_\w*(?:KEY|TOKEN)")


class Request(NamedTuple):
    body: dict[str, Any]
    # How it asks for a confidence, if it does.
    asked: Asked | None
    # What it holds that a server may refuse, apart from the body's own keys.
    used: Sequence[Option]


class RequestBuilder(Backend):
    vendor: ClassVar[Vendor]
    # What `build` leaves out of a request once `refused` has it.
    optional: ClassVar[tuple[Option, ...]]
    dialect: ClassVar[Dialect]
    sends_files = True

    def __init__(self, spec: BackendSpec) -> None:
        self.spec, self.batched = spec, spec.batch
        self.endpoint = Endpoint(self.vendor, spec)
        # The empty string is a runtime with no ids: what `haiku` means on another server, only the user knows.
        self.runtime = "" if self.endpoint.custom else self.vendor.runtime
        self.caches_prompts = spec.prompt_cache
        self.reads_pdf_text = self.endpoint.custom
        self.refused = RefusedOptions(
            # Routing knows which efforts a vendor's models take, so there a refusal is a fault to report.
            [option for option in self.optional if option != "effort" or self.endpoint.custom]
        )
        self.confidence = ConfidenceSources()

    def build(self, call: Call, prompt: Prompt) -> dict[str, Any]:
        """The body in this API's form, without the model, the temperature and the user's `params`."""
        raise NotImplementedError

    def body_for(self, call: Call) -> dict[str, Any]:
        """The whole body of a request whose reply is not streamed."""
        body = self.request_for(call).body
        return {name: value for name, value in body.items() if name not in ("stream", "stream_options")}

    def request_for(self, call: Call, left_out: Collection[Option] = ()) -> Request:
        asked, ending, sent = None, "", call
        if call.wants_confidence:
            asked = self.confidence.ask(call, "logprobs" in self.optional and not self.refused.has(call, "logprobs"))
        if asked and asked.label:
            # The label depends on the item, so the line stays out of what is cached.
            line = stated_confidence.request(asked.label)
            system, ending = (call.system, line) if call.cache_key else (f"{call.system}\n\n{line}".lstrip("\n"), "")
            sent = replace(call, system=system, max_tokens=self._limit_with_line(call))
        # A reply that is held to a schema has no room for that line.
        native = self._native(call) if call.only_json and "schema" not in left_out and sent is call else None
        prompt = prompt_of(
            replace(sent, schema=None) if native and native.exact else sent, partial(self.file_parts, call), ending
        )
        prompt.logprobs = bool(asked and asked.tokens)
        used: list[Option] = []
        if native:
            prompt.schema, prompt.strict = native.schema, native.strict
            used.append("schema")
        if "cache" in left_out or self.refused.has(call, "cache"):
            prompt.cache_key = ""
        body = self.build(sent, prompt)
        if prompt.cache_key or ("prompt_cache_options" in body and not self.endpoint.custom):
            used.append("cache")
        if self.endpoint.custom and any(file.pages for file in call.attachments) and not self.refused.has(call, "pdf"):
            used.append("pdf")
        if call.model not in NO_MODEL:
            body["model"] = call.model
        if self.spec.temperature is not None:
            body["temperature"] = self.spec.temperature
        for params in (self.spec.params, call.params):
            body = merged(body, params) if params else body
        return Request(body, asked, used)

    def file_parts(self, call: Call, file: Attachment) -> Sequence[Part]:
        """What is sent for a file. Every server takes text, so that stands in for a PDF that one refuses."""
        if file.kind == "pdf" and self.refused.has(call, "pdf"):
            if not file.text:
                problem = f"{self.endpoint.shown} takes no PDF for {call.model}, and '{file.name}' has no text to send"
                raise CallError(f"{problem}. Attach its pages as images, or use another back end.", spent=UNBILLED)
            return [quoted(file)]
        return [quoted(file) if file.kind == "text" else file]

    def warnings(self, call: Call) -> list[str]:
        found = []
        if call.effort and not self.effort(call):
            found.append(f"{self.endpoint.shown} refuses the effort {call.effort} for {call.model}, so none is sent")
        if call.attachments and self.refused.has(call, "pdf"):
            found.append(f"{self.endpoint.shown} takes no PDF for {call.model}, so only the text of each is sent")
        return found

    def check_files(self, files: Sequence[Attachment], model: str) -> None:
        file_limits.check_files(files, model)

    def check_extras(self, params: Mapping[str, Any], headers: Mapping[str, str]) -> None:
        """Raise `InputError` unless these can be added to a request here."""
        check_extras(params, headers, vendors_own=not self.endpoint.custom)
        for name in filter(_VENDORS_KEY.fullmatch, sorted(variables_in([headers])) if self.endpoint.custom else ()):
            raise InputError(f"a header cannot send {name} to another server. If you mean it, use `api_key_env`.")
        filled_headers(headers)

    def tier_asked(self, call: Call) -> str | None:
        if not (self.spec.params or call.params):
            return None
        params = {**self.spec.params, **(call.params or {})}
        tier = "fast" if params.get("speed") == "fast" else params.get("service_tier")
        return tier if isinstance(tier, str) and tier != "auto" else None

    def most_usage(self, call: Call) -> Usage:
        # No token is shorter than a byte, and the dearest input is input that gets written to the cache.
        texts = [call.system, call.message, *(turn.text for turn in call.conversation)]
        if call.only_json:
            # A vendor puts a native schema into the prompt as well.
            texts.append(call.postscript)
        most = _TEMPLATE_TOKENS + sum(len(text.encode(errors="surrogatepass")) + _TURN_TOKENS for text in texts)
        for file in call.attachments:
            most += file_limits.most_tokens(file, call.model)
            if file.pages and self.endpoint.custom:
                # Its text may be sent beside it.
                most += len(quoted(file).encode(errors="surrogatepass"))
        if not call.wants_confidence:
            return Usage(most, self.max_tokens(call), cache_write_tokens=most)
        most += stated_confidence.REQUEST_BYTES
        return Usage(most, self._limit_with_line(call), cache_write_tokens=most)

    def max_tokens(self, call: Call) -> int:
        usual = _MAX_TOKENS_ELSEWHERE if self.endpoint.custom else _MAX_TOKENS_AT.get(call.effort, _MAX_TOKENS)
        return call.max_tokens or usual

    def effort(self, call: Call) -> str | None:
        return None if self.refused.has(call, "effort") else call.effort

    def streams(self, call: Call) -> bool:
        return self.max_tokens(call) > _MOST_UNSTREAMED and not self.refused.has(call, "stream")

    def _limit_with_line(self, call: Call) -> int:
        # A high limit has room to spare, and may be the most that the model allows.
        limit = self.max_tokens(call)
        return limit + stated_confidence.LINE_TOKENS if limit < _ROOMY_TOKENS else limit

    def _native(self, call: Call) -> Native | None:
        if (
            not call.schema
            or self.refused.has(call, "schema")
            or any(map(sets_format, (self.spec.params, call.params)))
        ):
            return None
        native = native_form(call.schema, call.typed, self.dialect)
        # A compatible server may ignore the field, or use it without showing it to the model.
        return native._replace(exact=False) if native and self.endpoint.custom else native
