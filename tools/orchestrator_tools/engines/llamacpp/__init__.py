"""llama.cpp's llama-server, or `llama serve`: b9222, and later builds as far as their formats are known."""

import re
from typing import Any

from orchestrator_tools.engines.activity import Signs
from orchestrator_tools.engines.adapters import Adapter
from orchestrator_tools.engines.base import Command, FlagValue, Prompt, Running, Serving
from orchestrator_tools.engines.command_line import CommandLine
from orchestrator_tools.engines.common import TableEngine, integer, number
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.engines.generating import openai_request
from orchestrator_tools.engines.http import Get, Post, dig, json_body
from orchestrator_tools.engines.llamacpp import logs, replies, router, settings
from orchestrator_tools.engines.llamacpp.adapters import loaded_adapters
from orchestrator_tools.engines.llamacpp.drafts import LlamaDrafts
from orchestrator_tools.engines.llamacpp.flags import SYNTAX
from orchestrator_tools.engines.llamacpp.scoring import LlamaScoring
from orchestrator_tools.engines.llamacpp.settings import CONTEXT_PADDING
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.reply import Chunks
from orchestrator_tools.engines.served import ServedModel, cards
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.engines.traits import Traits

SCORING_FLAGS = ("--embedding", "--embeddings", "--rerank", "--reranking")
REPLY_LIMIT_FLAGS = ("--predict", "--n-predict", "-n")
LATER_LOG_VARIABLE = "LLAMA_ARG_LOG_FILE"  # b9222 reads LLAMA_LOG_FILE


class LlamaCpp(TableEngine):
    name = "llamacpp"
    package = None
    variables = "LLAMA|GGML"
    default_port = 8080
    passive_route = "/health"
    ready_line = "listening on http"  # after "server is" in b9222, and "llama_server:" in later builds
    entries = (r"llama[-_](cpp[-_])?server([-_]\w+)*", "llama server?")
    syntax = SYNTAX
    own_route = "/props"
    own_field = "build_info"
    signs = Signs(
        request_line=re.compile(r"task (\d+) \| processing task|\| processing task"),
        finish_line=re.compile(r"\| stop processing"),
        failure_line=re.compile(r"send_error: task id = (\d+)"),
        slots_route="/slots",
    )
    drafts = LlamaDrafts()
    scoring = LlamaScoring()
    lacks = ("captured_layers", "graph_max_batch", "memory_share", "ranks", "profiler", "layer_dump")
    first_line = r"verbosity = \d+ \(adjust|^build: \d+ \("
    traits = Traits(
        later_port=9931,
        has_one_socket=True,
        takes_hub_names=False,
        download_flag="--model-url",
        log_file_flag="--log-file",
        key_file_flag="--api-key-file",
        reuse_port_flag="--reuse-port",
        tls_flag="--ssl-key-file",
        libraries=("libllama", "libggml", "libmtmd"),
        refuses_limit_beyond_context=False,
        reports_cached_tokens=True,
        caches_in_blocks=False,
        requests_switch_cache=True,
        template_route="/apply-template",
    )

    def port_in_help(self, help_text: str) -> int | None:
        default = re.search(r"(?m)^--port .*\(default: (\d+)", help_text)
        return int(default[1]) if default else None

    def requested(
        self, command: Command, config: dict[str, Any], help_text: str | None = None
    ) -> dict[str, FlagValue]:
        flags = super().requested(command, config, help_text)
        if help_text is None and LATER_LOG_VARIABLE in command.env:  # a help says which one the build reads
            flags.setdefault("--log-file", command.env[LATER_LOG_VARIABLE])
        return flags

    def serving(self, get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
        return replies.serving(get, log, requested)

    def models(self, get: Get) -> list[ServedModel]:
        return [router.model_on(card) for card in cards(get)]

    def route_to(self, model: ServedModel, route: str) -> str:
        return router.route_to(model, route) if model.on_demand else route

    def flags_of(self, model: ServedModel) -> dict[str, FlagValue]:
        return self.requested(Command(router.command_of(model), {}), {})

    def log_of(self, model: ServedModel, log: str) -> str:
        return router.log_of(self.flags_of(model).get("--port"), log) if model.on_demand else log

    def read_settings(self, line: CommandLine, before: Running) -> Settings:
        return settings.read(line, before)

    def write_settings(self, line: CommandLine, wanted: Settings, before: Running) -> None:
        settings.write(line, wanted, before)

    def plainer_attention(self, serving: Serving) -> str | None:
        return settings.plainer_attention(serving)

    def other_caches(self, requested: dict[str, FlagValue]) -> list[tuple[str, dict[str, FlagValue]]]:
        if integer(requested.get("--cache-ram")) == 0:
            return []
        return [("the prompt cache in host memory", {"--cache-ram": 0})]

    def honours(self, flag: str, asked: Any, actual: Any, serving: Serving) -> bool:
        if number(asked) == 0:  # "from the model", or "as many as there are"
            return True
        if flag == "--ctx-size" and (size := integer(asked)):
            return bool(0 <= actual - size < CONTEXT_PADDING * (serving.max_running or 1))
        if flag == "--spec-type":  # several types may be given, and the log's first is the one read
            return actual in (asked if isinstance(asked, list) else str(asked).split(","))
        return super().honours(flag, asked, actual, serving)

    def fakes(self, requested: dict[str, FlagValue], env: dict[str, str]) -> list[str]:
        flags = [flag for flag in self.canonical(requested) if flag.startswith("--spec-synth-")]
        return flags + [name for name in env if name.startswith("LLAMA_ARG_SPEC_SYNTH_")]

    def spans_nodes(self, requested: dict[str, FlagValue]) -> bool:
        return "--rpc" in requested

    def only_scores(self, get: Get, log: str, requested: dict[str, FlagValue]) -> bool:
        return any(flag in requested for flag in SCORING_FLAGS)

    def own_reply_limit(self, route: str, requested: dict[str, FlagValue]) -> int | None:
        limit = next((str(requested[flag]) for flag in REPLY_LIMIT_FLAGS if flag in requested), "")
        return int(limit) if limit.isdigit() else None  # a negative one means none

    def request_defaults(self, post: Post) -> dict[str, Any]:
        body = {"prompt": "Hello", "n_predict": 1, "ignore_eos": False}  # or that shows as a logit bias
        defaults = dig(json_body(post("/completion", body)), "generation_settings")
        return defaults if isinstance(defaults, dict) else {}

    def sampling_defaults(self, get: Get) -> dict[str, Any] | None:
        params = dig(json_body(get("/props")), "default_generation_settings", "params")
        if not isinstance(params, dict):
            return None
        rounded = {name: round(each, 4) if isinstance(each, float) else each for name, each in params.items()}
        return {name: each for name, each in rounded.items() if not name.startswith(("lora", "speculative"))}

    def adapters(self, get: Get, requested: dict[str, FlagValue]) -> list[Adapter] | None:
        return loaded_adapters(get, requested)

    def request(self, prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
        # Never `cache_prompt: true`, which would hide a server that has its cache off.
        extra = {} if prompt.reuse_cache else {"cache_prompt": False}
        if serving.speculation.active:
            extra["timings_per_token"] = True
        return openai_request(prompt, serving.model_name, extra)

    def drafting(self, chunks: Chunks) -> Drafting | None:
        return replies.drafting(chunks)

    def load(self, get: Get) -> Load:
        return replies.load(get)

    def logged_accept_lengths(self, log: str) -> list[float]:
        return logs.accept_lengths(log)

    def api_key(self, requested: dict[str, FlagValue], env: dict[str, str]) -> str | None:
        keys = super().api_key(requested, env)
        return keys and keys.split(",")[0]


ENGINE = LlamaCpp()
