"""What the launch and the model's files ask for, against what the server has made of it."""

from orchestrator_tools.comparing import texts
from orchestrator_tools.comparing.asking import Asker
from orchestrator_tools.engines.adapters import Adapter
from orchestrator_tools.engines.http import dig
from orchestrator_tools.measures.answers.questioner import Questioner

MOST_PIECES = 2  # a tokenizer may put a space before a mark
POOLINGS = ("none", "mean", "cls", "last", "rank")  # as GGUF numbers them


def check_adapters(ask: Questioner, adapters: list[Adapter]) -> None:
    if unasked := [each.words for each in adapters if each.is_unasked]:
        evidence = f"The launch asks for its adapters off, and the server has {', '.join(unasked)}."
        ask.record("adapter_scale", False, evidence)
    elif any(each.scale is not None for each in adapters) and not ask.api.context.site.url:
        ask.record("adapter_scale", True, "No adapter is on that the launch asks to have off.")


def check_marks(ask: Questioner, scorer: Asker) -> None:
    """Only marks that the vocabulary has: some models are taught marks that are spelt out."""
    known = (
        [*ask.model.template_marks, *ask.model.stop_tokens] if ask.model else [dig(ask.props, "eos_token")]
    )
    prompt, _ = scorer.chat(texts.MESSAGES)
    marks = [mark for mark in dict.fromkeys(known) if isinstance(mark, str) and mark and mark in prompt]
    for mark in marks:
        if len(tokens := scorer.tokens(mark, is_whole_prompt=False)) > MOST_PIECES:
            pieces = " ".join(scorer.texts([[token] for token in tokens]))
            evidence = f"{mark} is one token of the vocabulary, and the server cuts it into {len(tokens)}"
            ask.record("marks", False, f"{evidence}: {pieces}")
            return
    if marks:
        ask.record("marks", True, f"Each of {', '.join(marks)} reaches the model as one token.")


def check_pooling(ask: Questioner) -> None:
    launched = ask.api.requested.get("--pooling")
    number = ask.model.text_config.get("pooling_type") if ask.model else None
    if launched and isinstance(number, int) and 0 < number < len(POOLINGS):
        own = POOLINGS[number]
        evidence = f"The model's file gives its pooling as {own}, and the launch as {launched}."
        ask.record("pooling", launched in (own, "none", "rank"), evidence)
