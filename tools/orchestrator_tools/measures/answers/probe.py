"""The measure of wrong output: the share of checks that pass."""

import re
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Block, Metric, probe
from orchestrator_tools.engines.base import json_body
from orchestrator_tools.engines.replies import dig
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.measures import failures
from orchestrator_tools.measures.answers import features, layers, replies, template
from orchestrator_tools.measures.answers.overrides import (
    Overrides,
    harmful_defaults,
    limits_replies,
    overrides_in,
)
from orchestrator_tools.measures.answers.questioner import (
    QUESTIONS,
    NoAnswerError,
    Questioner,
    TurnedAwayError,
    is_thinking,
    quoted,
)
from orchestrator_tools.measures.gently import look_before_sending
from orchestrator_tools.measures.needles import OVERFLOW
from orchestrator_tools.own_prompts import OwnPrompt, drawn
from orchestrator_tools.server import routes, traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.reply import Reply
from orchestrator_tools.server.serves import ONLY_SCORES, scoring_work

SMALLEST_MODEL_BYTES = 40 << 20
MOST_OWN_QUESTIONS, OWN_REPLY_TOKENS = 24, 256
NEED_SOUND_REPLIES = ("defaults", "stream", "json")
_ABOUT_THE_TEXT = re.compile(r"(?i)template|jinja|pars(?:e|ing)|utf-?8|\bnan\b|probabilit")


class OwnQuestion(Args):
    prompt: OwnPrompt
    expect: str = Field(min_length=1, description="text that the reply must hold")


class AnswersArgs(Args):
    questions: list[OwnQuestion] | None = Field(None, min_length=1, description="beside the built-in ones")


class _Diagnosis(BaseModel):
    layer: layers.Layer | None = Field(None, description="where wrong or endless replies come from")
    layer_evidence: str | None = None
    needs_context: int | None = Field(None, description="tokens, of a prompt of yours that did not fit")


class Answers(Block, _Diagnosis):
    score: float = Field(description="the share of checks that pass")
    failed: list[str]
    failure: str | None
    server_down: bool = False
    settled: bool = Field(True, description="each check was repeated until sound")
    summary: str
    evidence: dict[str, str] = Field(description="for each check that was made")
    not_checked: dict[str, str]
    overrides: Overrides
    harmful_defaults: str | None = Field(description="sampling defaults, from the server or the model")
    turn_end: str | None = Field(description="the token that ends a turn in the model's template")


@probe(loads=True, metrics={"score": Metric(kind="count")})
def answers(context: Context, args: AnswersArgs) -> Answers:
    """Check that replies are right, stop, and obey sampling, tools and JSON; if not, find the layer."""
    api = Api.of_running_server(context)
    others, gently = look_before_sending(api)
    if not gently:
        traffic.require_allowed(api, others)
    ask, diagnosis, down = Questioner(api), _Diagnosis(), False
    try:
        _examine(ask, diagnosis, gently)
        _ask_own(ask, diagnosis, args.questions or [])
    except TurnedAwayError as error:
        if all(ask.verdicts.values()):
            raise
        ask.skip(str(error), "the remaining checks")  # what has failed already still counts
    except NoAnswerError as error:
        down = failures.went_down(api)
        ask.record(
            "alive", False, f"The server {'crashed' if down else 'did not answer'}: {error.reply.error}."
        )
    failed = [check for check, passed in ask.verdicts.items() if not passed]
    own = f", and {len(args.questions[:MOST_OWN_QUESTIONS])} questions of yours" if args.questions else ""
    return Answers(
        **dict(diagnosis),
        workload=f"built-in checks on easy questions{own}",
        samples={"score": [float(passed) for passed in ask.verdicts.values()]},
        score=round(1 - len(failed) / len(ask.verdicts), 3) if ask.verdicts else 1,
        failed=failed,
        failure=failures.crash(api) if down else ", ".join(failed) or None,
        server_down=down,
        summary=" ".join(ask.evidence[check] for check in failed[:3]) or f"{len(ask.verdicts)} checks pass.",
        evidence=ask.evidence,
        not_checked=ask.not_checked,
        overrides=overrides_in(api.server.launch),
        harmful_defaults=harmful_defaults(_sampling_defaults(ask)),
        turn_end=layers.turn_end(ask.model.chat_template if ask.model else None),
    )


def _examine(ask: Questioner, diagnosis: _Diagnosis, gently: bool) -> None:
    ask.api.context.progress("easy questions")
    try:
        first = ask.chat(QUESTIONS[0].text, max_tokens=16)
    except TurnedAwayError as error:  # nothing at all can be checked, which must not pass for no fault
        raise UserError(str(error)) from None
    if first.status in (401, 403):
        raise UserError(f"The server wants a key ({quoted(first)}). With --url, set ORCHESTRATOR_SERVER_KEY.")
    if first.error and (work := scoring_work(ask.api)):
        raise ToolError(f"{ONLY_SCORES} {work}, so it has no replies to check.")
    ask.fit_limit_to(first)
    if why := _why_questions_mean_nothing(ask, first):
        ask.skip(why, "right", "stops", *NEED_SOUND_REPLIES, "tools", "long")
        replies.check_temperature(ask)
        return
    thinks = is_thinking(first) and _turn_thinking_off(ask) is False
    greedy = replies.check_greedy(ask)
    ask.api.context.progress("sampling")
    replies.check_temperature(ask)
    if ask.verdicts.get("temperature"):
        replies.check_zero_temperature(ask)
    is_right, stops = (ask.verdicts.get(check) for check in ("right", "stops"))
    if False in (is_right, stops):
        diagnosis.layer, diagnosis.layer_evidence = _find_layer(ask, greedy)
    else:
        replies.check_long(ask)
    if diagnosis.layer == "format" and ask.model and not ask.model.chat_template:
        _excuse_base_model(ask, diagnosis)
        return
    ask.api.context.progress("streams, tools and JSON")
    if is_right:
        replies.check_defaults(ask, thinks)
    if is_right and stops:
        replies.check_repeating(ask)
        _check_template(ask, diagnosis)
        replies.check_stream(ask, greedy)
        if ask.verdicts.get("uncut") and limits_replies(ask.api.server.launch, _sampling_defaults(ask)):
            replies.check_long_reply(ask)
        if not gently and ask.api.serving.max_running != 1:
            replies.check_together(ask)
        features.check_json(ask)
    else:
        ask.skip("plain replies come first", *(c for c in NEED_SOUND_REPLIES if c not in ask.verdicts))
    if not first.error:
        features.check_tools(ask)


def _find_layer(ask: Questioner, greedy: list[Reply]) -> tuple[layers.Layer | None, str]:
    errors = [reply for reply in greedy if reply.error and not _ABOUT_THE_TEXT.search(reply.error)]
    if len(errors) > 1:
        ask.skip("plain replies come first", "long")
        return None, f"Easy questions get {quoted(errors[0])}, which says nothing of the model's output."
    ask.api.context.progress("finding the layer")
    if found := layers.around_the_model(ask):
        ask.skip("plain replies come first", "long")
        return found
    replies.check_long(ask)
    return layers.in_the_model(ask)


def _check_template(ask: Questioner, diagnosis: _Diagnosis) -> None:
    template.check_template(ask)
    if ask.verdicts.get("template") is False:
        diagnosis.layer = "template" if overrides_in(ask.api.server.launch).template else "format"


def _why_questions_mean_nothing(ask: Questioner, first: Reply) -> str | None:
    if first.error:
        lacks_template = first.status < 500 and "template" in first.error.lower()
        return "the model has no chat template" if lacks_template else None
    if ask.model and 0 < ask.model.size_bytes < SMALLEST_MODEL_BYTES and not ask.model.damage:
        return f"a model of {ask.model.size_bytes / 1e6:.1f} MB is too small to know any answer"
    if ask.model is None:
        probe_text = QUESTIONS[0].text
        if (ask.raw(probe_text, max_tokens=1).prompt_tokens or 0) >= len(probe_text):
            return "the model reads letter by letter, as only a toy does"
    return None


def _turn_thinking_off(ask: Questioner) -> bool:
    """Check where the thinking goes, and then save its time if the template lets us."""
    features.check_reasoning(ask, ask.chat(QUESTIONS[0].text))
    off = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
    reply = ask.chat(QUESTIONS[0].text, max_tokens=16, **off)
    if reply.error or is_thinking(reply):
        return False
    ask.always = off
    return True


def _excuse_base_model(ask: Questioner, diagnosis: _Diagnosis) -> None:
    """It continues text rightly, and was never taught to chat."""
    diagnosis.layer = diagnosis.layer_evidence = None
    for check in ("right", "stops"):
        ask.verdicts.pop(check, None)
        ask.evidence.pop(check, None)
    ask.skip("the model's files hold no chat template", "right", "stops", *NEED_SOUND_REPLIES, "tools")


def _ask_own(ask: Questioner, diagnosis: _Diagnosis, questions: list[OwnQuestion]) -> None:
    for number, question in enumerate(drawn(questions, MOST_OWN_QUESTIONS), start=1):
        ask.api.context.progress(f"your question {number}")
        body = ask.chat_body(str(question.prompt), max_tokens=max(ask.limit, OWN_REPLY_TOKENS))
        if not isinstance(question.prompt, str):
            body["messages"] = question.prompt
        reply = ask.send(routes.CHAT, body)
        if reply.error and OVERFLOW.search(reply.error):
            figures = [int(figure) for figure in re.findall(r"\d+", reply.error)]
            diagnosis.needs_context = max([*figures, diagnosis.needs_context or 0]) or None
        passed = question.expect.casefold() in reply.text.casefold()
        evidence = f"Your question {number} expects {question.expect[:60]!r}, and gets {quoted(reply)}."
        ask.record(f"question {number}", passed, evidence)


def _sampling_defaults(ask: Questioner) -> dict[str, Any]:
    if ask.model:
        return ask.model.generation_config
    served = dig(json_body(ask.api.get("/props")), "default_generation_settings", "params")
    return served if isinstance(served, dict) else {}
