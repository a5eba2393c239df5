"""Asks the model, through the openai SDK. It retries what may pass, and names what will not."""

import json
import re
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import wait as wait_for
from threading import Thread
from time import sleep
from typing import Any

import openai

from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.planners.model import conversation
from orchestrator.planners.model.settings import Settings
from orchestrator.planners.model.stream import Assembly, EndpointError, error_in, lines
from orchestrator.transcript import events as e

ATTEMPTS = 6
LONGEST_PAUSE_S = 60
_OVERFLOW = re.compile(
    r"(?i)maximum context length|context length|exceed_context_size|exceeds the available context"
    r"|exceeds the maximum number of tokens|prompt is too long|context_length_exceeded|no user query found"
)
_NO_TOOLS = re.compile(
    r"(?i)enable-auto-tool-choice|tool-call-parser|--jinja|(not|n't) support (tool|function)"
    r"|no endpoints found that support tool|tools? (use |calling )?(is |are )?(not |un)supported"
)
_CALL_AS_TEXT = re.compile(
    r'<tool_call>|<function=|\[TOOL_CALLS\]|\{\s*"name":\s*"\w+",\s*"(arguments|parameters)"'
)
CANNOT_CALL_TOOLS = (
    "This model cannot call tools as it is served. Turn on the server's tool-call parser (vLLM: "
    "--enable-auto-tool-choice --tool-call-parser; SGLang: --tool-call-parser; llama-server: --jinja), "
    "or choose another model."
)


class Client:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.on_text: Callable[[str, str], None] = lambda lane, text: None
        self._limit_name = "max_tokens"
        self._sdk = openai.OpenAI(
            base_url=settings.base_url,
            api_key=settings.api_key or "none",
            max_retries=0,
            timeout=settings.timeout,
        )

    def request(self, state: State, lane: Lane) -> dict[str, Any]:
        body = conversation.request(state, lane, state.model or self.settings.limits())
        if self.settings.tool_choice != "auto" and body["messages"][-1]["role"] == "user":
            body["tool_choice"] = self.settings.tool_choice
        return {"body": body, "used_ids": set(lane.exchanges)}

    def reply(self, request: dict[str, Any], stopped: Callable[[], bool], lane: str) -> e.Replied:
        """The endpoint is asked on another thread, so that a stop never waits for a silent one."""
        done: Future[e.Replied] = Future()

        def ask() -> None:
            try:
                done.set_result(self._with_retries(request, lambda: done.cancelled() or stopped(), lane))
            except Exception as error:
                if not done.cancelled():
                    done.set_exception(error)

        Thread(target=ask, daemon=True).start()
        while not wait_for([done], 0.05).done:
            if stopped() and done.cancel():
                return _failed("Stopped.", "interruption")
        return done.result()

    def _with_retries(self, request: dict[str, Any], stopped: Callable[[], bool], lane: str) -> e.Replied:
        body, attempt = request["body"], 0
        sent = conversation.size(body["messages"]) + conversation.size(body["tools"])
        while not stopped():
            try:
                return _replied(self._stream(body, stopped, lane), request["used_ids"], sent)
            except EndpointError as error:
                attempt += 1
                if (
                    "max_completion_tokens" in str(error)
                    and self._limit_name == "max_tokens"
                    and not _OVERFLOW.search(str(error))
                ):
                    self._limit_name = "max_completion_tokens"  # OpenAI's reasoning models; Ollama ignores it
                elif final := self._final(error, attempt, body):
                    return final
                else:
                    pause = error.retry_after_s or self.settings.retry_pause * 2 ** (attempt - 1)
                    sleep(min(pause, LONGEST_PAUSE_S))
        return _failed("Stopped.", "interruption")

    def _final(self, error: EndpointError, attempt: int, body: dict[str, Any]) -> e.Replied | None:
        """None if it is worth another try."""
        if _OVERFLOW.search(str(error)):
            words = f"The request does not fit the model's context: {error}. Give the model a longer one."
            return _failed(words, "planner", fits_tokens=conversation.tokens_if_halved(body))
        if _NO_TOOLS.search(str(error)):
            return _failed(f"{CANNOT_CALL_TOOLS} The endpoint said: {error}", "user")
        passing = error.status is None or error.status in (408, 409, 429) or error.status >= 500
        if passing and attempt < ATTEMPTS:
            return None
        advice = "Check OPENAI_API_KEY." if error.status in (401, 403) else "Check --model and --base-url."
        return _failed(
            f"The model at {self._sdk.base_url} failed: {str(error).rstrip('.')}. {advice}", "user"
        )

    def _stream(self, body: dict[str, Any], stopped: Callable[[], bool], lane: str) -> Assembly:
        """The SDK's own stream reader drops what does not fit its types, so the lines are read here."""
        body = {(self._limit_name if key == "max_tokens" else key): value for key, value in body.items()}
        body["stream_options"] = {"include_usage": True}
        assembly, other_lines, ended = Assembly(), [], False
        create = self._sdk.chat.completions.with_streaming_response.create
        try:
            # As `extra_body`, because the SDK walks typed arguments slowly, and the schemas are large.
            with create(model=body["model"], messages=[], stream=True, extra_body=body) as response:
                for line in lines(response.iter_bytes()):
                    data = line.removeprefix("data:").strip()
                    if stopped() or (ended := data == "[DONE]"):
                        break
                    if line.startswith("data:") and data and line.endswith("\n"):  # or it broke off here
                        if text := assembly.add(json.loads(data)):
                            self.on_text(lane, text)
                    elif data and not line.startswith((":", "data:", "event:", "id:", "retry:")):
                        other_lines.append(line.removeprefix("error:"))
            if other_lines:  # no stream after all: a whole completion, or an error under HTTP 200
                self.on_text(lane, assembly.add(json.loads("".join(other_lines))))
                if not (assembly.message or assembly.calls or assembly.finish_reason):
                    raise EndpointError(f"it sent {other_lines[0][:100]!r}, which is no chat completion", 400)
        except openai.APIStatusError as error:
            failure = error_in(error.body or error.message, error.status_code) or EndpointError(error.message)
            after = error.response.headers.get("retry-after", "")
            failure.retry_after_s = float(after) if after.replace(".", "", 1).isdecimal() else None
            raise failure from None
        except EndpointError:
            raise
        except ValueError:
            raise EndpointError("its reply is not JSON", 400) from None
        except Exception as error:  # the SDK lets its HTTP library's errors through while streaming
            raise EndpointError(f"{error.__cause__ or error}") from None
        if not (ended or other_lines or assembly.finish_reason or stopped()):
            raise EndpointError("its stream broke off")
        return assembly


def _replied(assembly: Assembly, used_ids: set[str], sent: int) -> e.Replied:
    cut_off = assembly.finish_reason == "length"
    had_calls = bool(assembly.calls)
    if cut_off:
        assembly.calls = []  # half a call is never run
    message, requests = assembly.finish(set(used_ids))
    reply = e.Replied(
        message=message,
        requests=requests,
        sent_characters=sent,
        prompt_tokens=assembly.usage.get("prompt_tokens") or 0,
        completion_tokens=assembly.usage.get("completion_tokens") or 0,
    )
    if cut_off and had_calls:
        reply.error = e.Failure(message="It was cut off at the token limit, so none of its calls was run.")
    elif cut_off:
        reply.warning = "The reply was cut off at the token limit."
    elif not requests and _CALL_AS_TEXT.search(str(message["content"])):
        reply.warning = f"The model wrote a tool call as text, so it was not run. {CANNOT_CALL_TOOLS}"
    elif not requests and not message["content"]:
        reply.warning = "The model's reply was empty."
    if 0 < reply.prompt_tokens < sent / (2 * conversation.CHARACTERS_PER_TOKEN[-1]):
        reply.warning = (
            f"The endpoint counted {reply.prompt_tokens} prompt tokens of about {sent // 4} sent. It may be "
            "cutting the prompt or dropping the tools: raise its context, or check its chat template."
        )
    return reply


def _failed(words: str, by: Any, fits_tokens: int | None = None) -> e.Replied:
    return e.Replied(error=e.Failure(message=words, by=by), fits_tokens=fits_tokens)
