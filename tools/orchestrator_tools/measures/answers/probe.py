"""The measure of wrong output: the share of checks that pass."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.engines import routes
from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.measures import failures
from orchestrator_tools.measures.answers import (
    blame,
    copying,
    features,
    layers,
    replies,
    scores,
    silent_cut,
    template,
)
from orchestrator_tools.measures.answers.overrides import (
    Overrides,
    harmful_defaults,
    limits_replies,
    overrides_in,
)
from orchestrator_tools.measures.answers.questioner import (
    QUESTIONS,
    SMALLEST_MODEL_BYTES,
    NoAnswerError,
    Questioner,
    TurnedAwayError,
    is_thinking,
    quoted,
)
from orchestrator_tools.measures.gently import look_before_sending
from orchestrator_tools.measures.intended import why_answers_are_intended
from orchestrator_tools.measures.needles import OVERFLOW
from orchestrator_tools.measures.own_prompts import OwnPrompt, drawn
from orchestrator_tools.measures.verdicts import SCORE, Checked
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import scoring_work

MOST_OWN_QUESTIONS, OWN_REPLY_TOKENS = 24, 256
NEED_SOUND_REPLIES = ("defaults", "stream", "json")
OF_CHATS = ("right", "stops", *NEED_SOUND_REPLIES, "tools", "long")
ASK_YOUR_OWN = "Give questions of your own, each with its answer (--var prompts=FILE)."
OWN_QUESTION = "question"  # with its number, the name of a check


class OwnQuestion(Args):
    prompt: OwnPrompt
    expect: str = Field(min_length=1, description="text that the reply must hold")


class AnswersArgs(Args):
    questions: list[OwnQuestion] | None = Field(None, min_length=1, description="beside the built-in ones")
    must_judge: bool = Field(True, description="fail if no check fails, and no answer could be judged")


class _Diagnosis(BaseModel):
    layer: layers.Layer | None = Field(None, description="where wrong or endless replies come from")
    layer_evidence: str | None = None
    needs_context: int | None = Field(None, description="tokens, of a prompt of yours that did not fit")
    only_scores: bool = Field(False, description="it embeds or reranks, and writes no replies")


class Answers(Checked, _Diagnosis):
    overrides: Overrides
    harmful_defaults: str | None = Field(description="sampling defaults, from the server or the model")
    answer_is_empty: bool = Field(description="all of a reply is filed as reasoning")
    template_holds_system_prompt: bool = Field(description="the launch's template does, so it must stay")
    turn_end: str | None = Field(description="the token that ends a turn in the model's template")


def has_judged_an_answer(checks: Iterable[str]) -> bool:
    """Of the checks that were made."""
    return any(check in ("right", "scores") or check.startswith(OWN_QUESTION) for check in checks)


@probe(loads=True, metrics=SCORE)
def answers(context: Context, args: AnswersArgs) -> Answers:
    """Check that replies are right, stop, and obey sampling, tools and JSON; if not, find the layer."""
    api = Api.of_running_server(context)
    others, gently = look_before_sending(api)
    if not gently:
        traffic.require_allowed(api, others)
    ask, diagnosis, down = Questioner(api), _Diagnosis(), False
    try:
        _examine(ask, diagnosis, gently)
        if not diagnosis.only_scores or "scores" in ask.verdicts:
            _ask_own(ask, diagnosis, args.questions or [])
        silent_cut.check(ask, [question.prompt for question in args.questions or []])
    except TurnedAwayError as error:
        if not _has_sure_fault(ask, diagnosis):
            raise
        ask.skip(str(error), "the remaining checks")  # what has failed already still counts
    except NoAnswerError as error:
        down = failures.went_down(api)
        ask.record(
            "alive", False, f"The server {'crashed' if down else 'did not answer'}: {error.reply.error}."
        )
    is_judged = has_judged_an_answer(ask.verdicts)
    if args.must_judge and not (ask.failed or is_judged):
        advice = "" if diagnosis.only_scores else f" {ASK_YOUR_OWN}"
        raise ToolError(f"No answer could be judged, since {ask.not_checked['right']}.{advice}")
    own = f", and {len(args.questions[:MOST_OWN_QUESTIONS])} questions of yours" if args.questions else ""
    return Answers(
        **dict(diagnosis),
        **ask.as_fields(failures.crash(api) if down else None),
        workload=f"built-in checks on easy questions{own}",
        # A change that leaves the answers beyond judging has not mended them.
        repeat_with={"must_judge": is_judged},
        overrides=overrides_in(api.server.launch, ask.spoils_copying),
        harmful_defaults=harmful_defaults(_sampling_defaults(ask)),
        answer_is_empty=ask.answer_is_empty,
        template_holds_system_prompt=template.holds_system_prompt(ask),
        turn_end=layers.turn_end(ask.model.chat_template if ask.model else None),
    )


def _has_sure_fault(ask: Questioner, diagnosis: _Diagnosis) -> bool:
    """For a check-up that broke off. Unexpected answers are none until they have been looked into."""
    others = set(ask.failed) - {"right", "stops"}
    return bool(others) or diagnosis.layer_evidence is not None or ask.wrote_garbage


def _examine(ask: Questioner, diagnosis: _Diagnosis, gently: bool) -> None:
    ask.api.context.progress("easy questions")
    try:
        first = ask.chat(QUESTIONS[0].text, max_tokens=16)
    except TurnedAwayError as error:  # nothing at all can be checked, which must not pass for no fault
        raise UserError(str(error)) from None
    if first.status in (401, 403):
        raise UserError(f"The server wants a key ({quoted(first)}). With --url, set ORCHESTRATOR_SERVER_KEY.")
    if first.error and (work := scoring_work(ask.api)):
        _check_scores(ask, diagnosis, work)
        return
    ask.fit_limit_to(first)
    if why := why_answers_are_intended(ask.api):
        ask.skip(why, *OF_CHATS, "temperature")
        return
    if why := _why_questions_mean_nothing(ask, first):
        ask.skip(why, *OF_CHATS)
        replies.check_temperature(ask)
        return
    thinks = is_thinking(first) and _turn_thinking_off(ask) is False
    greedy = replies.check_greedy(ask)
    ask.api.context.progress("sampling")
    replies.check_temperature(ask)
    if ask.verdicts.get("temperature"):
        replies.check_zero_temperature(ask)
    if False in (ask.verdicts.get("right"), ask.verdicts.get("stops")):
        ask.api.context.progress("finding the layer")
        found = blame.find(ask, greedy)
        if isinstance(found, blame.CannotTell):
            _take_back_verdicts(ask, found)
            return
        diagnosis.layer, diagnosis.layer_evidence = found.layer, found.evidence
        if "long" not in ask.verdicts | ask.not_checked:
            ask.skip("plain replies come first", "long")
    else:
        replies.check_long(ask)
    is_right, stops = (ask.verdicts.get(check) for check in ("right", "stops"))
    ask.api.context.progress("streams, tools and JSON")
    if is_right:
        replies.check_defaults(ask, thinks)
    if is_right and stops:
        replies.check_repeating(ask)
        if ask.verdicts.get("repeats", True):
            copying.check_copying(ask)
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


def _check_scores(ask: Questioner, diagnosis: _Diagnosis, work: str) -> None:
    diagnosis.only_scores = True
    ask.skip(f"the server only {work}", *OF_CHATS)
    if scores.pairs_like_texts(ask.api, work):
        ask.record("scores", True, "Each of three questions scores highest with its own answer.")
    else:
        why = f"the server only {work}, and its scores do not pair our questions with their answers"
        ask.skip(why, "right")


def _take_back_verdicts(ask: Questioner, found: blame.CannotTell) -> None:
    if found.is_constrained:
        ask.skip(found.why, *OF_CHATS, "temperature", *ask.verdicts)
    else:
        ask.skip(found.why, *(check for check in OF_CHATS if not ask.verdicts.get(check)), "right")


def _check_template(ask: Questioner, diagnosis: _Diagnosis) -> None:
    template.check_template(ask)
    if ask.verdicts.get("template") is False:
        diagnosis.layer = "template" if overrides_in(ask.api.server.launch).template else "format"


def _why_questions_mean_nothing(ask: Questioner, first: Reply) -> str | None:
    if first.error:
        is_about_template = first.status < 500 and "template" in first.error.lower()
        has_template = bool(ask.model) and not ask.is_base_model
        if is_about_template and not has_template:
            return f"a chat gets {quoted(first)}, and the model may have no chat template"
        return None
    if ask.model_bytes and ask.model_bytes < SMALLEST_MODEL_BYTES:
        return f"a model of {ask.model_bytes / 1e6:.1f} MB is too small to know any answer"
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
        ask.record(f"{OWN_QUESTION} {number}", passed, evidence)


def _sampling_defaults(ask: Questioner) -> dict[str, Any]:
    if ask.model:
        return ask.model.generation_config
    served = dig(ask.props, "default_generation_settings", "params")
    return served if isinstance(served, dict) else {}
