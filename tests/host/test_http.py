"""The server is scripted: a real engine cannot be made to drip or flood."""

import os
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.lab.processes import free_port
from orchestrator_tools.errors import InterruptedStepError
from orchestrator_tools.host.agent import sockets
from orchestrator_tools.host.values import HttpRequest
from tests.support import parts


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(418)
        self.end_headers()
        self.wfile.write(self.rfile.read(int(self.headers["Content-Length"])))

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.server.began.set()
        with suppress(OSError):
            while True:
                self.wfile.write(
                    bytes(1 << 20) if self.path == "/flood" else b": ping\r\ndata: a\ndata:b\r\n\r\n"
                )
                time.sleep(0.01)
        self.server.hung_up.set()

    def log_message(self, *_):
        pass


@contextmanager
def serving(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.began, server.hung_up = threading.Event(), threading.Event()
        server.url = f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_requests_ignore_proxy_variables_and_keep_their_order(open_host, monkeypatch):
    closed = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("http_proxy", closed)
    with serving() as server:
        replies = open_host().http([HttpRequest(server.url, {"a": 1}), HttpRequest(closed)], concurrency=2)
    assert [(reply.status, reply.text) for reply in replies] == [(418, '{"a": 1}'), (0, "Connection refused")]


def test_a_stream_that_never_ends_meets_the_deadline_with_its_events_timed(host):
    with serving() as server:
        [reply] = host.http([HttpRequest(server.url, timeout_s=0.5)])
    assert reply.status == 0 and "timed out" in reply.text
    assert reply.events[0][1] == "a\nb" and 0 < reply.events[0][0] < reply.events[-1][0] <= reply.seconds


def test_a_flood_is_cut_off(host):
    with serving() as server:
        assert "larger than" in host.http([HttpRequest(server.url + "/flood")])[0].text


def test_a_stop_closes_the_request(host):
    with serving() as server:
        with pytest.raises(InterruptedStepError):
            host.watching(server.began).http([HttpRequest(server.url, timeout_s=600)])
        assert server.hung_up.wait(20)


def test_a_self_signed_certificate_is_accepted_on_loopback(host, tmp_path):
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=elsewhere -keyout key -out cert"
    subprocess.run([parts.program("openssl"), *make.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with serving(context) as server:
        assert host.http([HttpRequest(server.url, [1])])[0].text == "[1]"


def test_a_port_that_we_have_given_up_may_be_somebody_elses():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as theirs:
        port = server.getsockname()[1]
        with socket.socket() as earlier:
            earlier.bind(("127.0.0.1", 0))
            address = earlier.getsockname()
            sockets.note_own(earlier)
        with socket.create_connection(("127.0.0.1", port)) as ours:
            sockets.note_own(ours)
            theirs.bind(address)
            theirs.connect(("127.0.0.1", port))
            assert list(sockets.peers(os.getpid(), port).values()) == [True]
