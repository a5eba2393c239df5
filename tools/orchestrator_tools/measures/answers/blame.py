"""Whether unexpected answers are a fault, and of which layer.

A working server may decline our questions, answer in another language, or not know. So a fault takes evidence
that none of those gives, and a layer is named only if something shows it.
"""

import re
from dataclasses import dataclass

from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.measures.answers import layers, replies, template
from orchestrator_tools.measures.answers.layers import Layer
from orchestrator_tools.measures.answers.questioner import Questioner, quoted
from orchestrator_tools.measures.garbage import is_garbage
from orchestrator_tools.measures.intended import intent_of

NO_SUCH_ROUTE = 404
_ABOUT_THE_TEXT = re.compile(r"(?i)template|jinja|pars(?:e|ing)|utf-?8|\bnan\b|probabilit")


@dataclass(frozen=True)
class Fault:
    layer: Layer | None
    evidence: str


@dataclass(frozen=True)
class CannotTell:
    why: str
    is_constrained: bool = False  # then no check of its replies means anything


def find(ask: Questioner, greedy: list[Reply]) -> Fault | CannotTell:
    """For a server whose replies at temperature 0 are not the expected ones, or never end."""
    errors = [reply for reply in greedy if reply.error and not _ABOUT_THE_TEXT.search(reply.error)]
    if len(errors) > 1:
        return _of_errors(errors[0])
    if evidence := layers.mended_by_neutral_sampling(ask):
        return Fault("sampler", evidence)
    if evidence := layers.overruled_choice(ask):
        if ask.verdicts.get("greedy") is False:
            return Fault("sampler", evidence)
        why = "the server overrules its model's choices, as a grammar or a logit bias does on purpose"
        return CannotTell(why, is_constrained=True)
    return _of_the_template_in_force(ask) or _of_the_weights(ask) or _of_the_rest(ask, greedy)


def _of_errors(reply: Reply) -> Fault | CannotTell:
    if reply.status < 500 and reply.status != NO_SUCH_ROUTE:  # as a guard in front of a model does
        return CannotTell(f"the server refuses our questions ({quoted(reply)})")
    return Fault(None, f"Easy questions get {quoted(reply)}, which says nothing of the model's output.")


def _of_the_template_in_force(ask: Questioner) -> Fault | None:
    """The model's own template also gets other answers where the launch's only adds a system prompt."""
    if ask.is_base_model:
        return None
    template.check_template(ask)
    runs_on = ask.verdicts.get("stops") is False and not template.holds_system_prompt(ask)
    is_suspect = ask.wrote_garbage or runs_on or ask.verdicts.get("template") is False
    if is_suspect and (evidence := layers.mended_by_own_template(ask)):
        return Fault("template", evidence)
    return None


def _of_the_weights(ask: Questioner) -> Fault | None:
    """Copying needs no knowledge and no language, and raw text meets no template."""
    # A toy cannot copy, and an adapter may have taught a model not to.
    should_copy = ask.is_known_to_be_able and "adapter" not in intent_of(ask.api).values()
    chats_are_garbage = ask.wrote_garbage and not ask.is_base_model  # it was never taught to chat
    if misses := replies.failures_to_copy(ask):
        # Something that answers in the model's place says the same each time, or ends by itself.
        is_the_models = len({reply.text for reply in misses}) > 1
        is_the_models &= any(reply.finish_reason == "length" for reply in misses)
        writes_garbage = all(is_garbage(reply) and not reply.error for reply in misses)
        if writes_garbage or (is_the_models and (should_copy or chats_are_garbage)):
            evidence = (
                f"With no template and neutral sampling, it cannot repeat a number: {quoted(misses[0])}."
            )
            return Fault("weights", evidence)
    elif should_copy or chats_are_garbage:
        replies.check_long(ask)
        if ask.verdicts.get("long") is False:
            return Fault("weights", "Raw text with no template fails too.")
    return None


def _of_the_rest(ask: Questioner, greedy: list[Reply]) -> Fault | CannotTell:
    if ask.is_base_model:
        return CannotTell("the model's files hold no chat template")
    if all(reply.error and "template" in reply.error.lower() for reply in greedy):
        return Fault("format", "The server says that the template fails.")
    if evidence := layers.mended_by_usual_template(ask):
        return Fault("format", evidence)
    if ask.verdicts.get("template") is False:
        return Fault("format", ask.evidence["template"])
    if ask.verdicts.get("right") and not ask.wrote_garbage and layers.lacks_its_stop_token(ask):
        return Fault("format", "The model itself works: its answers are right.")
    if ask.wrote_garbage and layers.template_is_sound(ask):
        return Fault("weights", "Neutral sampling changes nothing, and the template is sound.")
    if ask.wrote_garbage or ask.verdicts.get("right"):
        return Fault(None, "No other way of asking shows whether the template or the weights are to blame.")
    example = next(reply for reply in greedy if not is_garbage(reply))
    return CannotTell(
        f"our easy questions get replies such as {quoted(example)}, and a server that works "
        "may decline them, answer in another language or not know"
    )
