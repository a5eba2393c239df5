"""vLLM 0.35.0."""

import re
import secrets
from typing import Any

from orchestrator_tools.engines.activity import Signs
from orchestrator_tools.engines.base import FlagValue, Prompt, Running, Serving
from orchestrator_tools.engines.command_line import CommandLine
from orchestrator_tools.engines.common import TableEngine, in_hub_cache
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.engines.generating import openai_request
from orchestrator_tools.engines.http import Get
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.reply import Chunks
from orchestrator_tools.engines.routes import COMPLETION
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.engines.traits import Traits
from orchestrator_tools.engines.vllm import logs, replies, settings
from orchestrator_tools.engines.vllm.drafts import VLLMDrafts
from orchestrator_tools.engines.vllm.flags import SYNTAX, size
from orchestrator_tools.engines.vllm.profiling import VLLMProfiling

SYNONYMS = {"half": "float16", "float": "float32"}
RAW_REPLY_LIMITS = {COMPLETION: 16}
LOSSY_SAMPLERS = ("synthetic", "fly")


class VLLM(TableEngine):
    name = "vllm"
    package = "vllm"
    variables = "VLLM"
    default_port = 8000
    passive_route = "/health"
    ready_line = "Application startup complete."
    help_flag = "--help=all"
    config_flag = "--config"
    key_variable = "VLLM_API_KEY"
    entries = (r"vllm\.entrypoints\.openai\.api_server", r"vllm(\.entrypoints\.cli\.main)? serve")
    syntax = SYNTAX
    signs = Signs(silencing_flag=re.compile("uvicorn-log-level|access-log"))
    drafts = VLLMDrafts()
    profiling = VLLMProfiling()
    first_line = "non-default args: "
    serving_frame = "run_server"
    traits = Traits(default_host="0.0.0.0", worker_title="vllm::")

    def serving(self, get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
        return replies.serving(get, log, self.canonical(requested))

    def read_settings(self, line: CommandLine, before: Running) -> Settings:
        return settings.read(line, before)

    def write_settings(self, line: CommandLine, wanted: Settings, before: Running) -> None:
        settings.write(line, wanted, before)

    def read_cards(self, line: CommandLine) -> list[int] | None:
        return settings.cards(line)

    def plainer_attention(self, serving: Serving) -> str | None:
        return settings.plainer_attention(serving)

    def echoed_names(self, serving: Serving, log: str) -> list[str]:
        return [*serving.effective, *logs.argument_names(log)]

    def honours(self, flag: str, asked: Any, actual: Any, serving: Serving) -> bool:
        if flag == "--served-model-name" and isinstance(asked, list):
            asked = asked[0]
        asked = SYNONYMS.get(str(asked), size(asked))
        return in_hub_cache(asked, actual) or super().honours(flag, asked, actual, serving)

    def fakes(self, requested: dict[str, FlagValue], env: dict[str, str]) -> list[str]:
        sampler = "--speculative-config.rejection_sample_method"
        return [sampler] if self.canonical(requested).get(sampler) in LOSSY_SAMPLERS else []

    def spans_nodes(self, requested: dict[str, FlagValue]) -> bool:
        return str(requested.get("--nnodes", 1)) != "1" or "--data-parallel-start-rank" in requested

    def only_scores(self, get: Get, log: str, requested: dict[str, FlagValue]) -> bool:
        return requested.get("--runner") == "pooling" or "pooler_config=PoolerConfig(" in log

    def own_reply_limit(self, route: str, requested: dict[str, FlagValue]) -> int | None:
        return RAW_REPLY_LIMITS.get(route)

    def request(self, prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
        salt = {} if prompt.reuse_cache else {"cache_salt": secrets.token_hex(8)}
        return openai_request(prompt, serving.model_name, salt)

    def drafting(self, chunks: Chunks) -> Drafting | None:
        return replies.DRAFT_FIELDS.read(chunks)

    def load(self, get: Get) -> Load:
        return replies.load(get)

    def logged_accept_lengths(self, log: str) -> list[float]:
        return [float(length) for length in logs.ACCEPT_LENGTH.all(log)]


ENGINE = VLLM()
