"""Sends short requests one at a time, and keeps the verdict of each check."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orchestrator_tools.engines import routes
from orchestrator_tools.engines.http import dig, json_body
from orchestrator_tools.engines.reply import Reply, read_reply
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.measures.answers.overrides import overrides_in
from orchestrator_tools.measures.verdicts import Verdicts
from orchestrator_tools.models.inspection import ModelArgs, ModelReport, model_inspect
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import named

TIMEOUT_S = 120
REPLY_S = 2.5  # an endless reply is cut off after about this long
FEWEST_TOKENS = 48
SMALLEST_MODEL_BYTES = 40 << 20  # a smaller one knows no answer
TURNED_AWAY = (408, 429, 502, 503, 504, 529)  # by a server or a proxy that is busy, or not ready
REFUSED = (400, 422, 501)
PAUSES_S = (0.5, 2)  # before asking again
_THINKING = re.compile(r"</?think(ing)?>|\[THINK\]|<\|channel\|?>|^\s*(Okay|Alright|Hmm|We need|The user)\b")


@dataclass(frozen=True)
class Question:
    text: str
    answer: str

    def is_answered_in(self, reply: Reply) -> bool:
        return re.search(rf"(?i)\b{self.answer}\b", f"{reply.reasoning} {reply.text}") is not None


# A model of 135M parameters answers these, and then stops.
QUESTIONS = (
    Question("What is the capital of France? Answer briefly.", "Par[ií]s"),
    Question("What is the capital of Japan? Answer briefly.", "T[oó](k|qu)[iy]o"),
    Question("What is the capital of Italy? Answer briefly.", "Rom[ea]?"),
    Question("What is the opposite of hot? Answer briefly.", "(cold|cool)"),
)


class NoAnswerError(Exception):
    """The server has crashed or hangs, so nothing more can be asked."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class TurnedAwayError(ToolError):
    """No check may count such a reply as a wrong one."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(
            f"The server turns requests away ({quoted(reply)}), which says nothing of its output. "
            "Try again when it takes them."
        )


class Questioner(Verdicts):
    def __init__(self, api: Api) -> None:
        super().__init__()
        self.api = api
        self.limit = FEWEST_TOKENS
        self.always: dict[str, Any] = {}  # added to every chat
        self.known: list[Question] = []  # those that it answers right alone, at temperature 0
        self.wrote_garbage = False  # in most replies to those questions
        self.answer_is_empty = False  # since all of a reply is filed as reasoning
        self.spoils_copying: list[str] = []  # sampling settings, as a request names them

    def skip_if_refused(self, reply: Reply, what: str, *checks: str) -> bool:
        """A server of an unknown engine need not take every field, so its refusal is no wrong answer."""
        is_refused = self.api.engine.traits.is_standard_only and reply.status in REFUSED
        if is_refused:
            self.skip(f"{what} gets {quoted(reply)}", *checks)
        return is_refused

    def fit_limit_to(self, reply: Reply) -> None:
        """Allow as long a reply as the server writes in a moment, and as its context holds."""
        per_token = (reply.decode_s or reply.seconds) / max(reply.generated_tokens or 1, 1)
        in_a_moment = int(REPLY_S / max(per_token, 1e-4))
        room = (self.api.serving.context_length or routes.MOST_TOKENS) // 2
        self.limit = max(FEWEST_TOKENS, min(in_a_moment, room, routes.MOST_TOKENS))

    def chat(self, text: str, **settings: Any) -> Reply:
        """Greedy, unless `temperature` is given. A setting of None is left to the server."""
        return self.send(routes.CHAT, self.chat_body(text, **settings))

    def chat_body(self, text: str, **settings: Any) -> routes.Body:
        return self._body({"messages": [{"role": "user", "content": text}], **self.always, **settings})

    def raw(self, text: str, **settings: Any) -> Reply:
        return self.send(routes.COMPLETION, self._body({"prompt": text, **settings}))

    def send(self, path: str, body: routes.Body) -> Reply:
        for pause_s in (0, *PAUSES_S):
            self.api.context.sleep(pause_s)
            reply = read_reply(path, self.api.post_one(path, body, timeout_s=TIMEOUT_S))
            if reply.status == 0:
                raise NoAnswerError(reply)
            if reply.status not in TURNED_AWAY:
                return reply
        raise TurnedAwayError(reply)

    def _body(self, given: routes.Body) -> routes.Body:
        body = {"temperature": 0, "max_tokens": self.limit} | given
        return named(self.api, {name: value for name, value in body.items() if value is not None})

    @cached_property
    def model(self) -> ModelReport | None:
        """None if its files are out of reach."""
        path = self.api.server.launch.absolute(self.api.serving.model_path)
        if not path or self.api.context.site.url:
            return None
        try:
            return model_inspect.run(self.api.context, ModelArgs(path=path))
        except InterruptedStepError:
            raise
        except ToolError:
            return None

    @cached_property
    def props(self) -> Any:
        """What llama-server says of its template and its defaults."""
        return json_body(self.api.get("/props"))

    @cached_property
    def model_bytes(self) -> int | None:
        """By its files, or else as llama-server tells."""
        if self.model:
            return None if self.model.damage else self.model.size_bytes or None
        cards = dig(json_body(self.api.get("/v1/models")), "data")
        size = dig(cards[0], "meta", "size") if isinstance(cards, list) and cards else None
        return size if isinstance(size, int) and size else None

    @property
    def is_base_model(self) -> bool:
        """Neither its files nor the launch give a chat template."""
        if self.model is None or self.model.chat_template:
            return False
        return overrides_in(self.api.server.launch).template is None

    @property
    def is_known_to_be_able(self) -> bool:
        """It was taught to chat, and is no toy."""
        return (self.model_bytes or 0) >= SMALLEST_MODEL_BYTES and not self.is_base_model


def is_thinking(reply: Reply) -> bool:
    return bool(reply.reasoning) or _THINKING.search(reply.text) is not None


def quoted(reply: Reply) -> str:
    """A reply's beginning, for a sentence."""
    if reply.error:
        return f"HTTP {reply.status}, {reply.error[:160]!r}"
    text = reply.text or reply.reasoning
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
