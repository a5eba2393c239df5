"""A loopback TCP proxy that delays, cuts and freezes connections, as a bad network does."""

import socket
import time
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread


class Proxy:
    """`with Proxy(sshd.port) as proxy:` listens on `proxy.port`.

    A fault strikes the connections that are open at that moment; later ones work, unless `refusing`.
    `carried` counts bytes in both directions, and `faults` the faults that have struck.
    """

    def __init__(self, target_port, round_trip_s=0.0):
        self.target_port = target_port
        self.round_trip_s = round_trip_s
        self.refusing = False
        self.carried = 0
        self.faults = 0
        self._planned = None
        self._sockets = []
        self._frozen = set()
        self._lock = Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for end in [self._listener, *self._sockets]:
            _shut(end)
            end.close()

    def cut(self, after_bytes=0):
        """Close both ends, now or once `after_bytes` more have passed."""
        self._plan(_shut, after_bytes)

    def freeze(self, after_bytes=0):
        """Pass nothing more, not even the end of the stream."""
        self._plan(self._frozen.add, after_bytes)

    def _plan(self, fault, after_bytes):
        with self._lock:
            self._planned = (fault, self.carried + after_bytes)
            if not after_bytes:
                self._strike()

    def _strike(self):
        (fault, _), self._planned = self._planned, None
        self.faults += 1
        for end in list(self._sockets):
            fault(end)

    def _accept(self):
        with suppress(OSError):
            while True:
                self._join(self._listener.accept()[0])

    def _join(self, near):
        far = socket.socket()
        if self.refusing or far.connect_ex(("127.0.0.1", self.target_port)):
            near.close()
            far.close()
            return
        self._sockets += [near, far]
        for source, sink in ((near, far), (far, near)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_flight = SimpleQueue()
            Thread(target=self._take, args=(source, in_flight), daemon=True).start()
            Thread(target=self._deliver, args=(sink, in_flight), daemon=True).start()

    def _take(self, source, in_flight):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                in_flight.put((time.monotonic() + self.round_trip_s / 2, chunk))
        in_flight.put(None)

    def _deliver(self, sink, in_flight):
        with suppress(OSError):
            for due, chunk in iter(in_flight.get, None):
                time.sleep(max(0, due - time.monotonic()))
                self._pass_on(sink, chunk)
        if sink not in self._frozen:
            _shut(sink)

    def _pass_on(self, sink, chunk):
        with self._lock:
            if sink in self._frozen:
                return
            if self._planned and self.carried + len(chunk) >= self._planned[1]:
                part = chunk[: self._planned[1] - self.carried]
                self.carried += len(part)
                sink.sendall(part)
                self._strike()
                return
            self.carried += len(chunk)
        sink.sendall(chunk)


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
