"""SGLang 0.5.9 and 1.0.1."""

import re
import secrets
from typing import Any

from orchestrator_tools.engines.activity import Signs
from orchestrator_tools.engines.base import FlagValue, Prompt, Running, Serving
from orchestrator_tools.engines.command_line import CommandLine
from orchestrator_tools.engines.common import TableEngine, number
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.engines.generating import latest, openai_request
from orchestrator_tools.engines.http import Get, dig, json_body
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.reply import Chunks
from orchestrator_tools.engines.routes import COMPLETION
from orchestrator_tools.engines.served import ServedModel
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.engines.sglang import legacy, logs, replies, settings
from orchestrator_tools.engines.sglang.drafts import SGLangDrafts
from orchestrator_tools.engines.sglang.flags import NEW, OLD, SYNTAX
from orchestrator_tools.engines.sglang.profiling import SGLangProfiling
from orchestrator_tools.engines.sglang.scoring import SGLangScoring
from orchestrator_tools.engines.traits import Traits

SIMULATED_ACCEPTANCE = "SGLANG_SIMULATE_ACC_LEN"
RAW_REPLY_LIMITS = {COMPLETION: 16, "/generate": 128}
LOSSY_BELOW_ONE = ("--speculative-accept-threshold-single", "--speculative-accept-threshold-acc")


class SGLang(TableEngine):
    name = "sglang"
    package = "sglang"
    variables = "SGLANG|SGL"
    default_port = 30000
    passive_route = "/model_info"  # /health generates a token
    early_line = "server_args="  # at a log level that hides this, the ready line is hidden too
    ready_line = "The server is fired up and ready to roll!"
    config_flag = "--config"
    entries = (r"sglang\.launch_server", r"sglang(\.cli\.main)? serve")
    syntax = SYNTAX
    own_route = "/model_info"
    signs = Signs(silencing_flag=re.compile("log-level-http|access-log"))
    drafts = SGLangDrafts()
    scoring = SGLangScoring()
    profiling = SGLangProfiling()
    draft_shape = (settings.STEPS, settings.TOPK, settings.TOKENS)
    # It says why it turns graphs off while it works its arguments out, and so before it prints them.
    first_line = r"(Cuda graph is disabled (.*\n){1,20}?.*?server_args=|server_args=)(ServerArgs\(|\{)"
    serving_frame = "launch_server"
    traits = Traits(worker_title="sglang::")

    def serving(self, get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
        return replies.serving(get, log)

    def read_settings(self, line: CommandLine, before: Running) -> Settings:
        return settings.read(line, before)

    def write_settings(self, line: CommandLine, wanted: Settings, before: Running) -> None:
        settings.write(line, wanted, before)

    def read_cards(self, line: CommandLine) -> list[int] | None:
        return settings.cards(line)

    def plainer_attention(self, serving: Serving) -> str | None:
        return settings.plainer_attention(serving)

    def fakes(self, requested: dict[str, FlagValue], env: dict[str, str]) -> list[str]:
        flags = self.canonical(requested)
        fakes = [flag for flag in LOSSY_BELOW_ONE if (v := number(flags.get(flag))) is not None and v < 1]
        if (number(env.get(SIMULATED_ACCEPTANCE)) or 0) > 0:
            fakes.append(SIMULATED_ACCEPTANCE)
        return fakes

    def spans_nodes(self, requested: dict[str, FlagValue]) -> bool:
        return str(requested.get("--nnodes", 1)) != "1"

    def only_scores(self, get: Get, log: str, requested: dict[str, FlagValue]) -> bool:
        return "--is-embedding" in requested or dig(json_body(get("/model_info")), "is_generation") is False

    def own_reply_limit(self, route: str, requested: dict[str, FlagValue]) -> int | None:
        return RAW_REPLY_LIMITS.get(route)

    def name_in_requests(self, model: ServedModel, name: str) -> str:
        """It lists an adapter by a name that, given alone, gets the base model."""
        return name if name == model.name else f"{model.name}:{name}"

    def request(self, prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
        if (serving.version or "").startswith("0."):
            return legacy.request(prompt, serving)
        salt = {} if prompt.reuse_cache else {"cache_salt": secrets.token_hex(8)}
        return openai_request(prompt, serving.model_name, {"return_spec_tokens_details": True, **salt})

    def drafting(self, chunks: Chunks) -> Drafting | None:
        if latest(chunks, "meta_info"):
            return replies.DRAFT_FIELDS[OLD].read(chunks)
        return replies.DRAFT_FIELDS[NEW].read(chunks) or legacy.steps_from_usage(chunks)

    def load(self, get: Get) -> Load:
        return replies.load(get)

    def logged_accept_lengths(self, log: str) -> list[float]:
        return logs.accept_lengths(log)


ENGINE = SGLang()
