import http.client
import importlib
import importlib.util
import itertools
import json
import sys

import pytest

from orchestrator.lab import SCENARIOS, Lab
from orchestrator.lab.build import build

QUESTIONS = [
    "Explain how a rainbow forms.",
    "Write a short story about a lighthouse keeper and her cat.",
    "What are the pros and cons of remote work? Give 3 of each.",
    "Give me a recipe for soup, please",
]
FILLER = "The river runs past the old mill, and the town sleeps. "
package_numbers = itertools.count()


class Rank:
    """One rank of a built lab, imported from its checkout into this process and not paced."""

    def __init__(self, built, flags, env):
        self.package = f"practice_server_{next(package_numbers)}"
        init = f"{built.env['PYTHONPATH']}/sglang/__init__.py"
        spec = importlib.util.spec_from_file_location(self.package, init)
        sys.modules[self.package] = importlib.util.module_from_spec(spec)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", True)
            for name, value in env.items():
                patch.setenv(name, value)
            self.args = self.module("server_args").prepare_server_args([*built.argv[3:], *flags])
            self.module("server_args").resolve(self.args)
            device = self.module("device").Device()
            self.scheduler = self.module("managers.scheduler").Scheduler(self.args, device, 0, None)

    def module(self, name):
        return importlib.import_module(f"{self.package}.srt.{name}")

    def chat(self, text, tokens, temperature=0):
        prompt = self.module("tokenizer").apply_chat_template([("user", text)])
        asked = self.module("managers.io_struct").GenerateReq("", prompt, tokens, temperature)
        req = self.scheduler.runner.new_request(asked)
        self.scheduler.runner.prefill(req)
        while not req.finished:
            self.scheduler.advance(req)
        return req.take_output()

    def accept_length(self, temperature=0):
        histograms = [self.chat(question, 96, temperature).histogram for question in QUESTIONS]
        accepted = sum(drafts * count for histogram in histograms for drafts, count in enumerate(histogram))
        return 1 + accepted / max(1, sum(map(sum, histograms)))

    def recalls(self, tokens):
        facts = "The secret code for Alice is 48213. The secret code for Malice is 77001. "
        text = facts + FILLER * (tokens // len(FILLER)) + "The secret code for Alice is"
        return self.chat(text, 7).tokens == b" 48213."


class Bench:
    """A scenario's files, with no process."""

    def __init__(self, scenario, folder):
        self.plan = scenario.plan()
        self.built = build(self.plan, folder, 30000, 0)
        self.folder, self.checkout = folder, folder / self.plan.checkout

    def rank(self, *flags):
        return Rank(self.built, flags, self.plan.env)


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    def make(scenario):
        return Bench(SCENARIOS.get(scenario, scenario), tmp_path_factory.mktemp("bench"))

    return make


@pytest.fixture
def start_lab(tmp_path):
    labs = []

    def start(scenario):
        folder = tmp_path / f"lab {len(labs)}"
        labs.append(Lab.create(SCENARIOS.get(scenario, scenario), folder, start_seconds=0))
        return labs[-1]

    yield start
    for lab in labs:
        lab.down()


@pytest.fixture(scope="session")
def ask():
    def request(lab, route, body=None, key=None):
        """The status and text of a GET, or of a POST if there is a body."""
        connection = http.client.HTTPConnection("127.0.0.1", lab.port, timeout=60)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        try:
            if body is None:
                connection.request("GET", route, headers=headers)
            else:
                connection.request("POST", route, json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    return request
