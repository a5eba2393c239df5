"""Settings as llama-server's flags, and its flags as settings."""

from typing import Any

from orchestrator_tools.engines.base import Running, Serving
from orchestrator_tools.engines.command_line import CommandLine
from orchestrator_tools.engines.common import integer, round_up
from orchestrator_tools.engines.settings import OFF, UNQUANTIZED, Settings, cache_bits
from orchestrator_tools.errors import ToolError

METHODS = {"draft-simple": "draft", "draft-eagle3": "eagle3", "draft-mtp": "mtp", "ngram-simple": "ngram"}
TYPES = {method: kind for kind, method in METHODS.items()}
FLASH_ATTENTION = {"flash": "on", "plain": "off", "auto": "auto"}
CONTEXT_PADDING = 256
AUTOMATIC_SLOTS = 4
GRAPHS_OFF = "GGML_CUDA_DISABLE_GRAPHS"

DRAFTS = ("--spec-draft-model", "--spec-draft-hf")
CACHES = ("--cache-type-k", "--cache-type-v")
BATCHES = {"--batch-size": 2048, "--ubatch-size": 512}  # with their defaults
OTHER_THREADS = ("--threads-batch", "--spec-draft-threads", "--spec-draft-threads-batch")


def attention_backend(flash_attn: Any) -> str:
    if flash_attn in ("on", "enabled", "true", 1):
        return "flash"
    return "plain" if flash_attn in ("off", "disabled", "false", 0) else "auto"


def read(line: CommandLine, before: Running) -> Settings:
    caches = [str(line.value(flag) or UNQUANTIZED) for flag in CACHES]
    return Settings.found(
        speculation=_method(line),
        draft_path=line.value(DRAFTS[0]),
        draft_depth=line.value("--spec-draft-n-max"),
        context_length=_context_per_request(line, before.serving),
        max_running=_slots(line) or AUTOMATIC_SLOTS,
        cuda_graphs=False if GRAPHS_OFF in line.env else None,
        prefix_cache=line.value("--cache-prompt") is not False and not line.value("--no-cache-prompt"),
        prefill_batch=min(_batch(line, flag) for flag in BATCHES),
        threads=line.value("--threads"),
        cache_type="/".join(dict.fromkeys(caches)),
        attention_backend=attention_backend(line.value("--flash-attn")),
        ranks=1,
    )


def write(line: CommandLine, wanted: Settings, before: Running) -> None:
    _write_speculation(line, wanted)
    if wanted.context_length or wanted.max_running:
        _write_slots(line, wanted, before.serving)
    if wanted.cuda_graphs:
        line.env.pop(GRAPHS_OFF, None)
    elif wanted.cuda_graphs is False:
        line.env[GRAPHS_OFF] = "1"
    if wanted.prefix_cache:
        line.drop("--no-cache-prompt", "--cache-prompt")
    elif wanted.prefix_cache is False:
        line.set("--no-cache-prompt", True)
    if wanted.prefill_batch:
        line.set("--ubatch-size", wanted.prefill_batch)
        if _batch(line, "--batch-size") < wanted.prefill_batch:
            line.set("--batch-size", wanted.prefill_batch)
    if wanted.threads:
        line.set("--threads", wanted.threads)
        for flag in OTHER_THREADS:  # where they are not given, they follow --threads
            if (integer(line.value(flag)) or 0) > wanted.threads:
                line.set(flag, wanted.threads)
    if wanted.cache_type == UNQUANTIZED:
        line.drop(*CACHES)
    elif wanted.cache_type:
        keys, _, values = wanted.cache_type.partition("/")
        line.set(CACHES[0], keys)
        line.set(CACHES[1], values or keys)
    if wanted.attention_backend:
        line.set("--flash-attn", _choice("attention_backend", wanted.attention_backend, FLASH_ATTENTION))


def plainer_attention(serving: Serving) -> str | None:
    values = (serving.kv_cache_type or UNQUANTIZED).split("/")[-1]
    needs_flash = (cache_bits(values) or 16) < 16
    return None if needs_flash or serving.attention_backend in (None, "plain") else "plain"


def _method(line: CommandLine) -> str | None:
    kind = str(line.value("--spec-type") or "none")
    if kind != "none":
        return "ngram" if kind.startswith("ngram") else METHODS.get(kind, kind)
    if any(map(line.value, DRAFTS)):  # a draft model runs even under the type none
        return "draft"
    return None if line.value("--spec-default") else OFF


def _write_speculation(line: CommandLine, wanted: Settings) -> None:
    if wanted.speculation == OFF:
        line.drop(*(flag for flag in line.requested() if flag.startswith("--spec-")))
        return
    if wanted.speculation:
        line.set("--spec-type", _choice("speculation", wanted.speculation, TYPES))
    if wanted.speculation == "ngram":
        line.drop(*DRAFTS)
    if wanted.draft_path:
        line.drop(DRAFTS[1])
        line.set(DRAFTS[0], wanted.draft_path)
    if wanted.draft_depth and _method(line) == "ngram":
        raise ToolError(
            "Each n-gram method of llama-server has a depth flag of its own. Give it under `set`."
        )
    if wanted.draft_depth:
        # Earlier builds have only the flag that later ones refuse.
        line.set("--draft-max" if line.offers("--draft-max") else "--spec-draft-n-max", wanted.draft_depth)


def _write_slots(line: CommandLine, wanted: Settings, serving: Serving) -> None:
    """Slots divide --ctx-size among them, so a change to either setting must not move the other."""
    per_request = wanted.context_length or _context_per_request(line, serving)
    if per_request and serving.context_length and not wanted.context_length:
        per_request = min(per_request, serving.context_length)  # the model's own limit may cap it
    if wanted.max_running:
        if _share_one_cache(line) and not line.value("--kv-unified"):
            line.set("--kv-unified", True)  # as it was while the number of slots was automatic
        line.set("--parallel", wanted.max_running)
    if per_request and per_request != _context_per_request(line, serving):
        shares = 1 if _share_one_cache(line) else _slots(line) or 1
        line.set("--ctx-size", per_request * shares)


def _context_per_request(line: CommandLine, serving: Serving) -> int | None:
    # With no --ctx-size the whole is the model's own length, which only the running server tells.
    whole = integer(line.value("--ctx-size")) or serving.effective.get("ctx_size")
    shares = 1 if _share_one_cache(line) else _slots(line) or 1
    return round_up(whole // shares, CONTEXT_PADDING) if whole else None


def _batch(line: CommandLine, flag: str) -> int:
    return integer(line.value(flag)) or BATCHES[flag]


def _slots(line: CommandLine) -> int | None:
    """None where their number is automatic."""
    slots = integer(line.value("--parallel")) or 0
    return slots if slots > 0 else None


def _share_one_cache(line: CommandLine) -> bool:
    return _slots(line) is None or bool(line.value("--kv-unified"))


def _choice(setting: str, value: str, choices: dict[str, str]) -> str:
    if value not in choices:
        raise ToolError(f"llama-server has no {setting} {value}. Choose one of {', '.join(choices)}.")
    return choices[value]
