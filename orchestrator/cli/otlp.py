"""The OTLP exporter of a command, with a bounded wait at exit and one warning where the SDK would log many."""

import logging
import threading

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from orchestrator.cli.format import warn
from orchestrator.core.findings import one_line
from orchestrator.traces import Traces

FLUSH_SECONDS = 2.0


class Export(logging.Handler):
    """It handles the SDK's log, which is the only place where the SDK says that spans were lost."""

    def __init__(self, protocol: str) -> None:
        if protocol == "grpc":
            raise ValueError("they go over OTLP/HTTP, not gRPC. Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf.")
        super().__init__(logging.WARNING)
        self._warned = False
        self._settled = threading.Event()
        log = logging.getLogger("opentelemetry")
        log.handlers, log.propagate = [self], False
        resource = Resource.create({SERVICE_NAME: "orchestrator"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self.traces = Traces(self._provider)

    def emit(self, record: logging.LogRecord) -> None:
        # The SDK quotes a header that it cannot parse, key and all.
        quotes_key = record.name.startswith("opentelemetry.util")
        self._warn("a header in OTEL_EXPORTER_OTLP_HEADERS is not NAME=VALUE" if quotes_key else record.getMessage())
        if record.name.startswith("opentelemetry.exporter"):
            self._settled.set()

    def flush_last(self) -> None:
        """Wait until the spans have gone, or the collector has refused some, or `FLUSH_SECONDS` have passed."""

        def shut_down() -> None:
            self._provider.shutdown()
            self._settled.set()

        self._settled.clear()
        # The SDK ignores a timeout here, and would retry for as long as half a minute.
        threading.Thread(target=shut_down, daemon=True).start()
        if not self._settled.wait(FLUSH_SECONDS):
            self._warn(f"the collector had not taken them {FLUSH_SECONDS:g} s after the run")

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            warn(f"some traces may be lost: {one_line(cause)}")
