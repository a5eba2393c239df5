"""HTTP requests, timed where the server is. http.client never looks at proxy variables."""

from __future__ import annotations

import http.client
import ipaddress
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from .base import cancel_flag, shown
from .sockets import note_own

LARGEST_BODY = 16 << 20
TICK_S = 0.05


class Exchange:
    """One request. It blocks on its own thread, and another thread ends it by shutting its socket."""

    def __init__(self, request: dict[str, Any], cancelled: threading.Event) -> None:
        self.request = request
        self.cancelled = cancelled
        self.sent: float | None = None
        self.socket: socket.socket | None = None
        self.cut_short = ""
        self.events: list[tuple[float, str]] = []

    def perform(self, batch_began: float) -> dict[str, Any]:
        self.cancelled.wait(batch_began + self.request["delay_s"] - time.monotonic())
        self.sent = time.monotonic()
        try:
            status, text = (0, "") if self.cancelled.is_set() else self._converse()
        except socket.timeout:
            status, text = 0, self._late()
        except (OSError, ValueError, ImportError, http.client.HTTPException) as error:
            status, text = 0, shown(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}")
        if self.cut_short:
            status, text = 0, self.cut_short
        timing = {"began": self.sent, "seconds": time.monotonic() - self.sent}
        return {"status": status, "text": text, "events": self.events, **timing}

    def end_if_due(self) -> None:
        connected = self.socket
        if connected is None or self.sent is None:
            return
        if self.cancelled.is_set() or time.monotonic() - self.sent > self.request["timeout_s"]:
            self.cut_short = self._late()
            with suppress(OSError):
                socket.socket.shutdown(connected, socket.SHUT_RDWR)  # below TLS, which is in use

    def _late(self) -> str:
        return f"timed out: no complete answer within {self.request['timeout_s']:g} s"

    def _converse(self) -> tuple[int, str]:
        url = urlsplit(self.request["url"])
        headers, body = self.request["headers"], self.request["body"]
        if body is not None:
            headers, body = {"Content-Type": "application/json", **headers}, json.dumps(body).encode()
        connection = _connection(url.scheme, url.hostname, url.port, self.request["timeout_s"])
        try:
            connection.connect()
            self.socket = connection.sock
            note_own(connection.sock)
            target = (url.path or "/") + ("?" + url.query if url.query else "")
            try:
                connection.request("GET" if body is None else "POST", target, body, headers)
            except ValueError:  # its message would quote the header, which may be a key
                raise ValueError("the address or a header holds a character that HTTP forbids") from None
            with connection.getresponse() as response:
                return response.status, self._receive(response)
        finally:
            self.socket = None
            connection.close()

    def _receive(self, response: http.client.HTTPResponse) -> str:
        streaming = "text/event-stream" in response.getheader("Content-Type", "")
        unread, size = bytearray(), 0
        data: list[str] = []
        while chunk := response.read1(1 << 16):
            size += len(chunk)
            if size > LARGEST_BODY:
                raise OSError(0, f"the answer is larger than {LARGEST_BODY >> 20} MB")
            unread += chunk
            if streaming and b"\n" in chunk:
                *lines, unread = unread.split(b"\n")
                self._note_events(lines, data)
        if response.length:
            raise OSError(0, "the connection closed before the answer was complete")
        if streaming:
            self._note_events([unread, bytearray()], data)
            return ""
        return unread.decode("utf-8", "replace")

    def _note_events(self, lines: list[bytearray], data: list[str]) -> None:
        arrived = time.monotonic() - (self.sent or 0)
        for raw in lines:
            line = raw.decode("utf-8", "replace").rstrip("\r")
            if line.startswith("data:"):
                data.append(line[6:] if line.startswith("data: ") else line[5:])
            elif not line and data:
                self.events.append((arrived, "\n".join(data)))
                data.clear()


def _connection(
    scheme: str, host: str | None, port: int | None, timeout: float
) -> http.client.HTTPConnection:
    if scheme not in ("http", "https") or not host:
        raise ValueError("the address must start with http:// or https://")
    if scheme == "http":
        return http.client.HTTPConnection(host, port or 80, timeout=timeout)
    import ssl

    # A server's certificate names its public address, and loopback has nobody in the middle.
    context = ssl._create_unverified_context() if _is_loopback(host) else ssl.create_default_context()
    return http.client.HTTPSConnection(host, port or 443, timeout=timeout, context=context)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def fetch(requests: list[dict[str, Any]], concurrency: int) -> list[dict[str, Any]]:
    exchanges = [Exchange(request, cancel_flag()) for request in requests]
    with ThreadPoolExecutor(max(1, concurrency)) as pool:
        began = time.monotonic()
        futures = [pool.submit(exchange.perform, began) for exchange in exchanges]
        while wait(futures, TICK_S).not_done:
            for exchange in exchanges:
                exchange.end_if_due()
    replies = [future.result() for future in futures]
    first = min((reply["began"] for reply in replies), default=0)
    return [{**reply, "began": reply["began"] - first} for reply in replies]


def answers(url: str) -> bool:
    """With anything but a server's error: a request with no key may well be refused."""
    request: dict[str, Any] = {"url": url, "body": None, "headers": {}, "timeout_s": 5, "delay_s": 0}
    return bool(0 < Exchange(request, threading.Event()).perform(0)["status"] < 500)
