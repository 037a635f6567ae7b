"""An OTLP/HTTP receiver on loopback."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Received:
    name: str
    id: bytes
    parent: bytes
    attributes: dict
    events: list
    resource: dict


def _plain(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Collector:
    """It answers with `status`, or with None never."""

    def __init__(self, status=200):
        self.requests = []
        self._closed = threading.Event()
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                collector.requests.append(
                    (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
                )
                if status is None:
                    collector._closed.wait()
                    return
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def spans(self):
        return [
            Received(
                span.name,
                span.span_id,
                span.parent_span_id,
                _plain(span.attributes),
                [event.name for event in span.events],
                _plain(batch.resource.attributes),
            )
            for _, _, body in self.requests
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]
