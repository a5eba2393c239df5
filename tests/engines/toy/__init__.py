"""A whole engine in one folder. A test copies it in beside the real ones, and changes nothing else."""

from orchestrator_tools.engines.base import Serving, Speculation
from orchestrator_tools.engines.common import TableEngine
from orchestrator_tools.engines.generating import DraftFields, openai_request
from orchestrator_tools.engines.http import json_body
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.options import Syntax, valued
from orchestrator_tools.engines.settings import Settings

DRAFT_FIELDS = DraftFields(("guesses",), "kept", "rounds", "made", "histogram")


class Toy(TableEngine):
    name = "toy"
    package = "toy"
    default_port = 7000
    passive_route = "/state"
    first_line = ready_line = "toy is up"
    entries = (r"toy_server\.py",)
    syntax = Syntax((valued("--port"), valued("--lookahead")))
    lacks = tuple(set(Settings.model_fields) - {"draft_depth"})

    def read_settings(self, line, before):
        return Settings.found(draft_depth=line.value("--lookahead"))

    def write_settings(self, line, wanted, before):
        line.set("--lookahead", wanted.draft_depth)

    def serving(self, get, log, requested):
        state = json_body(get("/state")) or {}
        return Serving(speculation=Speculation(active=True, method="guessing", depth=state.get("lookahead")))

    def request(self, prompt, serving):
        return openai_request(prompt, None, {})

    def drafting(self, chunks):
        return DRAFT_FIELDS.read(chunks)

    def load(self, get):
        return Load(running=0)


ENGINE = Toy()
