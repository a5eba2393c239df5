import json
from pathlib import Path

import pytest

from orchestrator_tools.host.values import HttpReply

CAPTURES = Path(__file__).with_name("captures")


class Capture:
    """What one version of a real engine printed and answered."""

    def __init__(self, name):
        self.folder = CAPTURES / name

    def text(self, name):
        return (self.folder / name).read_text()

    def stream(self, name):
        lines = [line for line in self.text(name).splitlines() if line.startswith("data: ")]
        return HttpReply(200, "", [(float(i), line[6:]) for i, line in enumerate(lines)], 0, 0)

    def routes(self, files):
        """A `get` that answers each route in `files` from its file, and all others with 404."""
        replies = {route: HttpReply(200, self.text(name), [], 0, 0) for route, name in files.items()}
        return lambda route: replies.get(route, HttpReply(404, "", [], 0, 0))

    def session(self, name):
        """A `get` over the named replies of one llama-server run."""
        replies = json.loads(self.text(f"{name}.json"))
        return lambda key: HttpReply(**replies[key], began=0, seconds=0)


@pytest.fixture(scope="session")
def capture():
    return Capture
