"""Any other server with OpenAI's routes, such as Ollama. It is known by its URL alone, and never started."""

from typing import Any

from orchestrator_tools.engines.base import FlagValue, Prompt, Running, Serving
from orchestrator_tools.engines.command_line import CommandLine
from orchestrator_tools.engines.common import TableEngine
from orchestrator_tools.engines.generating import openai_request
from orchestrator_tools.engines.http import Get, Post
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.options import Syntax
from orchestrator_tools.engines.served import MODELS, ServedModel
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.engines.traits import Traits
from orchestrator_tools.engines.unknown import replies

STANDARD_FIELDS = {
    *("model", "messages", "prompt", "max_tokens", "max_completion_tokens", "n", "stop", "user"),
    *("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "logit_bias"),
    *("stream", "stream_options", "logprobs", "top_logprobs", "echo"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format"),
}


class Unknown(TableEngine):
    name = "unknown"
    package = None
    default_port = 80
    passive_route = MODELS
    entries = ()  # so no process is taken for one, and no log or flag is read
    first_line = ready_line = "(its log is not known)"
    syntax = Syntax(())
    lacks = tuple(Settings.model_fields)
    traits = Traits(is_standard_only=True)

    def models(self, get: Get) -> list[ServedModel]:
        return replies.models(get)

    def serving(self, get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
        return replies.serving(get)

    def trained_context(self, post: Post, serving: Serving) -> int | None:
        return replies.trained_context(post, serving)

    def read_settings(self, line: CommandLine, before: Running) -> Settings:
        return Settings()

    def write_settings(self, line: CommandLine, wanted: Settings, before: Running) -> None:
        """It lacks every setting, so `configure` has refused already."""

    def sendable(self, body: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in body.items() if name in STANDARD_FIELDS}

    def request(self, prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
        return openai_request(prompt, serving.model_name, {})

    def load(self, get: Get) -> Load:
        return Load()


ENGINE = Unknown()
