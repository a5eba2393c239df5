"""The HTTP routes."""

import json
import logging
from contextlib import closing, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from uuid import uuid4

from ..managers.io_struct import DecodeStats, FlushCacheReq, GenerateReq, UpdateWeightsReq
from ..managers.tokenizer_manager import TokenizerManager
from . import status
from .protocol import CHAT, COMPLETION, NATIVE, Json, Reply, detokenize, parse_request, tokenize

logger = logging.getLogger(__name__)

OPEN_ROUTES = ("/health", "/metrics", "/ready")
TOKEN_ROUTES = {"/tokenize": tokenize, "/detokenize": detokenize}
STATUS_ROUTES = {
    "/server_info": status.server_info,
    "/get_server_info": status.server_info,
    "/model_info": status.model_info,
    "/get_model_info": status.model_info,
    "/v1/models": status.models,
    "/v1/loads": status.loads,
}


class HttpServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, manager: TokenizerManager) -> None:
        self.manager = manager
        super().__init__((manager.server_args.host, manager.server_args.port), Handler)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: HttpServer

    def handle(self) -> None:
        with suppress(ConnectionError):  # the client left
            super().handle()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        if self.command == "POST" and self.path in (NATIVE, COMPLETION, CHAT):
            host, port = self.client_address
            logger.info(
                f'INFO:     {host}:{port} - "{self.requestline}" {code} {HTTPStatus(int(code)).phrase}'
            )

    def do_GET(self) -> None:
        manager, route = self.server.manager, self.path.partition("?")[0]
        if not self.authorized():
            return
        if route in STATUS_ROUTES:
            self.send_json(STATUS_ROUTES[route](manager))
        elif route == "/metrics" and manager.server_args.enable_metrics:
            self.send_body(status.metrics(manager))
        elif route in ("/ready", "/health", "/health_generate"):
            if manager.ready and route != "/ready":
                list(manager.generate(GenerateReq(uuid4().hex, b"\0", 1)))
            self.send_body("", 200 if manager.ready else 503)
        else:
            self.send_json({"detail": "Not Found"}, 404)

    def do_POST(self) -> None:
        route = self.path.partition("?")[0]
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.authorized():
            return
        try:
            if route in (NATIVE, COMPLETION, CHAT):
                self.generate(route, json.loads(raw))
            elif route in TOKEN_ROUTES:
                self.send_json(TOKEN_ROUTES[route](json.loads(raw)))
            elif route == "/flush_cache":
                self.flush_cache()
            elif route == "/update_weights_from_tensor":
                self.server.manager.broadcast(UpdateWeightsReq(json.loads(raw)["draft_tensors"]))
                self.send_json({"success": True})
            else:
                self.send_json({"detail": "Not Found"}, 404)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            message = str(error) if isinstance(error, ValueError) else f"Malformed request: {error!r}"
            details = {"message": message, "type": "BadRequestError", "code": 400}
            self.send_json({"error": details} if route == NATIVE else {"object": "error", **details}, 400)

    def authorized(self) -> bool:
        key = self.server.manager.server_args.api_key
        if not key or self.path.startswith(OPEN_ROUTES) or self.headers["Authorization"] == f"Bearer {key}":
            return True
        self.send_json({"error": "Unauthorized"}, 401)
        return False

    def flush_cache(self) -> None:
        manager = self.server.manager
        if manager.in_flight:
            raise ValueError("Cache not flushed because there are pending requests.")
        manager.broadcast(FlushCacheReq())
        manager.stats = DecodeStats()
        self.send_body("Cache flushed.\n")

    def generate(self, route: str, body: Json) -> None:
        manager = self.server.manager
        req = parse_request(route, body)
        manager.fit_to_context(req)
        reply = Reply(route, body, req, manager.server_args)
        with closing(manager.generate(req)) as outputs:
            if not body.get("stream"):
                self.send_json(reply.whole(outputs))
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream; charset=utf-8")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for event in reply.events(outputs):
                self.send_chunk(f"data: {json.dumps(event)}\n\n")
            self.send_chunk("data: [DONE]\n\n")
            self.send_chunk("")

    def send_chunk(self, text: str) -> None:
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def send_json(self, body: Json, code: int = 200) -> None:
        self.send_body(json.dumps(body), code, "application/json")

    def send_body(self, text: str, code: int = 200, content_type: str = "text/plain; charset=utf-8") -> None:
        data = text.encode()
        self.send_response(code)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
