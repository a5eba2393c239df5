"""A client that keeps asking a server, and counts what it loses."""

import json
import threading
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.llama import direct


@contextmanager
def steady_client(url, key):
    tally, stop = SimpleNamespace(answered=0, lost=0), threading.Event()
    body = json.dumps({"prompt": "One, two,", "max_tokens": 1}).encode()
    request = urllib.request.Request(f"{url}/v1/completions", body, {"Authorization": f"Bearer {key}"})

    def ask():
        while not stop.wait(0.7):
            try:
                direct.open(request, timeout=120).read()
                tally.answered += 1
            except OSError:
                tally.lost += 1

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield tally
    finally:
        stop.set()
        thread.join()
