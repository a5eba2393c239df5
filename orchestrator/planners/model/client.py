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
ATTEMPTS_WHEN_LIMITED = 8  # their pauses add up to two minutes, and rate limits count by the minute
LONGEST_PAUSE_S = 60
_OVERFLOW = re.compile(
    r"(?i)maximum context length|context length|exceed_context_size|exceeds the available context"
    r"|exceeds the maximum number of tokens|prompt is too long|context_length_exceeded|no user query found"
    r"|exceeds the maximum allowed length|exceeds the context window|request too large for"
)
_NO_CREDIT = re.compile(r"(?i)insufficient_quota|credit balance is too low")
_THINKING = re.compile(r"(?s)^.*</think>|^\s*<think>.*")
ONLY_THINKING = "It held only thinking. Think less, and then call a function or answer."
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
        self._extra_body = dict(settings.extra_body)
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
                if self._adapts_to(str(error)):
                    continue
                if final := self._final(error, attempt, body):
                    return final
                pause = self.settings.retry_pause * 2 ** (attempt - 1)
                sleep(min(_pause_s(error, attempt, pause), LONGEST_PAUSE_S))
        return _failed("Stopped.", "interruption")

    def _adapts_to(self, complaint: str) -> bool:
        """What OpenAI's reasoning models ask for, and other endpoints would refuse or ignore."""
        if _OVERFLOW.search(complaint):
            return False
        if "max_completion_tokens" in complaint and self._limit_name == "max_tokens":
            self._limit_name = "max_completion_tokens"
            return True
        if (
            "reasoning_effort" in complaint
            and "tool" in complaint
            and "reasoning_effort" not in self._extra_body
        ):
            self._extra_body["reasoning_effort"] = "none"
            return True
        return False

    def _final(self, error: EndpointError, attempt: int, body: dict[str, Any]) -> e.Replied | None:
        """None if it is worth another try."""
        if _OVERFLOW.search(str(error)):
            words = f"The request does not fit the model's context: {error}. Give the model a longer one."
            return _failed(words, "planner", fits_tokens=conversation.tokens_if_halved(body))
        if _NO_TOOLS.search(str(error)):
            return _failed(f"{CANNOT_CALL_TOOLS} The endpoint said: {error}", "user")
        passing = error.status is None or error.status in (408, 409, 429) or error.status >= 500
        most = ATTEMPTS_WHEN_LIMITED if error.status == 429 else ATTEMPTS
        if passing and attempt < most and not _NO_CREDIT.search(str(error)):
            return None
        words = f"The model at {self._sdk.base_url} failed: {str(error).rstrip('.')}. {self._advice(error)}"
        return _failed(words, "user")

    def _advice(self, error: EndpointError) -> str:
        if error.status == 402 or _NO_CREDIT.search(str(error)):
            return "The account is out of credit, and waiting will not help. Check its billing."
        if error.status == 429:
            return "The rate limit did not lift. Try again later, or lower --context-tokens."
        if error.status in (401, 403):
            return "Check OPENAI_API_KEY."
        if any(key in str(error) for key in self.settings.extra_body):
            return "Check `extra_body` in the settings."
        return "Check --model and --base-url."

    def _stream(self, body: dict[str, Any], stopped: Callable[[], bool], lane: str) -> Assembly:
        """The SDK's own stream reader drops what does not fit its types, so the lines are read here."""
        body = {(self._limit_name if key == "max_tokens" else key): value for key, value in body.items()}
        body |= {"stream_options": {"include_usage": True}, **self._extra_body}
        body = {key: value for key, value in body.items() if value is not None}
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


def _pause_s(error: EndpointError, attempt: int, backed_off_s: float) -> float:
    """The endpoint's own word holds at first. One that keeps asking for a moment gets our longer pauses."""
    if error.retry_after_s is None:
        return backed_off_s
    return error.retry_after_s if attempt <= 2 else max(error.retry_after_s, backed_off_s)


def _is_only_thinking(message: dict[str, Any]) -> bool:
    content = str(message["content"])
    has_thought = any(message.get(key) for key in ("reasoning", "reasoning_content", "reasoning_details"))
    return bool(has_thought or content.strip()) and not _THINKING.sub("", content).strip()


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
    elif not requests and (_is_only_thinking(message) or (cut_off and not message["content"])):
        reply.error = e.Failure(message=ONLY_THINKING)  # OpenAI sends none of the thinking that it counts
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
