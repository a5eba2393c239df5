"""Findings that take no request: from the server's settings, its log, the model's files and the host."""

import re
from collections.abc import Iterator

from orchestrator.doctor.findings import Finding
from orchestrator.doctor.seen import Result, Seen
from orchestrator_tools.measures.answers.layers import turn_end
from orchestrator_tools.measures.answers.overrides import harmful_defaults

SMALL_CONTEXT, TINY_CONTEXT = 1024, 512
# llama-server stops at these whatever the file says.
_KNOWN_TURN_ENDS = re.compile(r"<\|(im_end|eot_id|end|return|endoftext)\|>|<end_of_(turn|utterance)>")


def findings(seen: Seen) -> Iterator[Finding]:
    yield from _log(seen.latest("crash_diagnose"))
    yield from _settings(seen.server)
    if not seen.only_scores:
        yield from _context(seen.server)
    yield from _model(seen)
    yield from _overrides(seen)
    yield from _host(seen.latest("host_inspect"), seen.latest("gpu_inspect"))


def _log(log: Result) -> Iterator[Finding]:
    if crash := log.get("earlier_error"):
        yield Finding(
            id="crashed-before",
            severity="warning",
            claim="An error ended the server before its latest start.",
            evidence=crash["line"].strip()[:200],
            remedy=crash["remedy"],
        )
    if errors := [error for error in (log.get("error"), *log.get("survived", [])) if error]:
        others = f" There are {len(errors) - 1} other kinds." if len(errors) > 1 else ""
        yield Finding(
            id="errors-in-log",
            severity="warning",
            claim="The server has logged errors since it started.",
            evidence=errors[0]["line"].strip()[:200] + others,
            remedy=errors[0]["remedy"],
        )


def _settings(server: Result) -> Iterator[Finding]:
    if overridden := server.get("overridden"):
        asked = server["requested"]
        pairs = [f"{flag} {asked.get(flag, '')} runs as {value}" for flag, value in overridden.items()]
        yield Finding(
            id="settings-overridden",
            severity="note",
            claim="The engine has overridden a setting of the launch.",
            evidence=f"{'; '.join(pairs[:4])}.",
        )


def _context(server: Result) -> Iterator[Finding]:
    context, slots = server.get("context_length"), server.get("max_running") or 1
    whole = server.get("effective", {}).get("ctx_size")
    is_divided = bool(context and whole and context < whole)
    if context and context < (SMALL_CONTEXT if is_divided else TINY_CONTEXT):
        division = f" That is {whole} divided among {slots} slots." if is_divided else ""
        is_tiny = context < TINY_CONTEXT
        yield Finding(
            id="small-context",
            severity="note" if not is_tiny else "fault" if is_divided else "warning",
            claim="Each request has little context.",
            evidence=f"A prompt and its reply must fit in {context} tokens.{division}",
            remedy="Launch with a context of the slots times the length that a request needs.",
            playbook="long_context_recall" if is_divided else None,
        )


def _model(seen: Seen) -> Iterator[Finding]:
    model = seen.model
    if damage := model.get("damage"):
        yield Finding(
            id="model-files-damaged",
            severity="fault",
            claim="The model's files are damaged, so the server will not start again.",
            evidence="; ".join(damage[:3]),
            remedy="Download the model again before the next restart.",
        )
    if seen.latest("answers") or seen.only_scores:
        return  # replies say more than the settings that bear on them, and some servers give none
    ending, stops = turn_end(model.get("chat_template")), model.get("stop_tokens")
    if ending and stops and ending not in stops:
        is_excused = model["path"].endswith(".gguf") and _KNOWN_TURN_ENDS.fullmatch(ending)
        if not is_excused:
            yield Finding(
                id="odd-stop-token",
                severity="warning",
                claim="The token that ends a turn is not among the model's stop tokens.",
                evidence=f"The template ends a turn with {ending}, and the files name {', '.join(stops)}.",
                playbook="wrong_output",
            )


def _overrides(seen: Seen) -> Iterator[Finding]:
    """Easy questions and a short prompt can pass under settings that spoil harder and longer ones."""
    answers = seen.latest("answers")
    if answers.get("failed"):
        return  # replies say more than the settings that bear on them
    flags = {flag.lstrip("-"): value for flag, value in seen.server.get("requested", {}).items()}
    if harmful := harmful_defaults(flags) or harmful_defaults(seen.model.get("generation_config", {})):
        yield Finding(
            id="odd-sampling-defaults",
            severity="warning",
            claim="The server's sampling defaults are far from any that a model is tuned for.",
            evidence=f"They are {harmful}.",
            remedy="Take that out of the launch, or out of the model's generation config.",
            playbook=None if answers else "wrong_output",
        )
    if (rope := answers.get("overrides", {}).get("rope")) and "long" in answers["evidence"]:
        yield Finding(
            id="rope-overridden",
            severity="note",
            claim="The launch overrides RoPE, which may show only in long prompts.",
            evidence=f"It has {rope['words']}. {answers['evidence']['long']} Nothing longer was tried.",
            playbook="long_context_recall",
        )


def _host(host: Result, gpu: Result) -> Iterator[Finding]:
    if variables := host.get("debugging"):
        yield Finding(
            id="debug-variables",
            severity="warning",
            claim="A variable that is meant for debugging slows every step.",
            evidence=f"The launch sets {', '.join(variables)}.",
            remedy="Launch without it.",
        )
    if problems := gpu.get("faults") or ([gpu["error"]] if gpu.get("error") else None):
        yield Finding(
            id="gpu-trouble",
            severity="warning",
            claim="A GPU is not working as it should.",
            evidence="; ".join(problems)[:300],
            remedy="Have the host's operator check cooling, power and clock limits, the slot and the driver.",
        )
