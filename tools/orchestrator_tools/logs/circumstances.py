"""Causes that an error's own words do not give: where it was raised, and what was logged before it."""

import re

from orchestrator_tools.logs.kinds import DOWNLOAD_REMEDY
from orchestrator_tools.logs.lines import Line
from orchestrator_tools.logs.root import Candidate
from orchestrator_tools.logs.shapes import any_of
from orchestrator_tools.logs.values import Cause, LogError

LAST_LINES = 12
Better = tuple[Cause, str] | None  # a cause, and its remedy

_SAYS_LITTLE = (
    "unknown",
    "assertion",
    "shape-mismatch",
    "dtype-mismatch",
    "interface-mismatch",
    "compile-failed",
)

_OF_AN_IMPORT = ("import-error", "missing-library")

_CACHE_FOLDER = re.compile(
    r"(?:~|(?:/[\w.@+-]+){0,12}?)/(?:torch_compile_cache|torchinductor_\w+|\.triton/cache|torch_extensions"
    r"|\.cache/(?:flashinfer|deep_gemm|tvm-ffi|sglang)|\.deep_gemm|\.tilelang|transformers_modules)\b"
)
_LOADED_FROM_CACHE = re.compile(r"Directly load (?:AOT|the )")
_COMPILED_AFRESH = re.compile(r"Compiling a graph|Cache the graph|compile cache is disabled")
_COMPILED_CODE = re.compile(r"torch/(?:_inductor|_functorch|_dynamo|fx)/|/compilation/|<eval_with_key>")
_READS_A_CACHE = re.compile(
    r"triton/(?:runtime/cache|compiler/compiler)\.py|codecache\.py|/compilation/\w+\.py"
)
_DAMAGED_ENTRY = re.compile(r"JSONDecodeError|UnpicklingError|EOFError|UnicodeDecodeError|BadZipFile")
_BAD_ENTRY = re.compile(
    r"undefined symbol|file too short|invalid ELF|Stale file handle|No such file|not found"
)
_OTHER_ARGUMENTS = re.compile(r"values to unpack|expected size \d|positional argument")

_DOWNLOADS = re.compile(r"huggingface_hub/|modelscope/hub/|tiktoken/load|cubin_loader|torch/hub\.py")
_NO_CONNECTION = re.compile(
    r"Connect(?:ion)?(?:Error|Timeout|Refused|Reset)|ReadTimeout|timed out|No route to"
)
_JOINS_RANKS = re.compile(r"torch/distributed/|/distributed/parallel_state")
_FAILED_DOWNLOAD = re.compile(r"(?i)^(?=.*cubin)(?=.*download).*\bfailed")
_BY_WHAT_IS_FETCHED = {
    r"openaipublic|tiktoken/load": (
        "tiktoken downloads its vocabulary, even if the model is on disk, and this host could not fetch it. "
        "Fill a cache on a host with a network, and name it in TIKTOKEN_CACHE_DIR."
    ),
    r"cubin|edge\.urm\.nvidia": (
        "FlashInfer downloads compiled kernels, even if the model is on disk, and this host could not fetch "
        "them. Install flashinfer-cubin, in the version of FlashInfer."
    ),
}

_HAS_NO_CODE_FOR_IT = re.compile(r"has no \w+ implementation, falling back to Transformers")
_SAVES_A_PROMPT = any_of(
    r"prompt_save|saving prompt with length|updating prompt cache|cache state: \d+ prompts"
)
_MAKES_A_CHECKPOINT = re.compile(r"created context checkpoint")
_COMPILES = re.compile(r"(?i)\bninja\b|\bnvcc\b|\bcicc\b|Building JIT|Loading JIT ops")
_WORKS_ON = re.compile(r"\| processing task|prompt processing|total time =|all slots are idle")


def reconsidered(error: LogError, root: Candidate, above: list[Line]) -> LogError:
    """`above` is what the process logged, down to the error."""
    for rule in (_stale_cache, _failed_download, _model_is_newer, _what_took_the_memory):
        if better := rule(error, root, above):
            cause, remedy = better
            changed = {"cause": cause, "remedy": remedy, "only_how": False, "only_consequence": False}
            return error.model_copy(update=changed)
    return error


def _paths(root: Candidate) -> list[str]:
    return [frame["path"].replace("\\", "/") for frame in root.finding.traceback.frames]


def _stale_cache(error: LogError, root: Candidate, above: list[Line]) -> Better:
    if error.cause not in (*_SAYS_LITTLE, *_OF_AN_IMPORT):
        return None
    paths = _paths(root)
    innermost = paths[-1] if paths else ""
    loaded = [line.text for line in above if _LOADED_FROM_CACHE.search(line.text)]
    is_afresh = any(_COMPILED_AFRESH.search(line.text) for line in above)

    names_a_bad_entry = _CACHE_FOLDER.search(error.line) and _BAD_ENTRY.search(error.line)
    cannot_read_one = _DAMAGED_ENTRY.search(error.line) and any(map(_READS_A_CACHE.search, paths[-6:]))
    runs_one = _CACHE_FOLDER.search(innermost) or _COMPILED_CODE.search(innermost)
    is_old = loaded or (_CACHE_FOLDER.search(innermost) and _OTHER_ARGUMENTS.search(error.line))
    if names_a_bad_entry or cannot_read_one:
        said = "An entry of the compile cache is stale or damaged."
    elif runs_one and is_old and not is_afresh and error.cause not in _OF_AN_IMPORT:
        said = "It failed inside a compiled graph from the compile cache, which is most likely stale."
    else:
        return None
    folder = next(filter(None, map(_CACHE_FOLDER.search, [error.line, innermost, *loaded])), None)
    usual = "~/.triton/cache, or the engine's own folder in ~/.cache"
    return "stale-cache", f"{said} Delete that cache ({folder[0] if folder else usual}), and start again."


def _failed_download(error: LogError, root: Candidate, above: list[Line]) -> Better:
    if error.cause != "unknown" and error.remedy != DOWNLOAD_REMEDY:
        return None
    whole = "\n".join(text for link in root.chain for text in [*link.traceback.text, link.message])
    said_so = [line.text for line in above if _FAILED_DOWNLOAD.search(line.text)]
    if error.cause == "network" and any(map(_JOINS_RANKS.search, _paths(root)[-2:])):
        return "rank-network", "A rank cannot reach the address of the first. Check that address, and DNS."
    lost_its_link = _DOWNLOADS.search(whole) and _NO_CONNECTION.search(error.line)
    lacks_the_file = said_so and "flashinfer" in whole
    if error.cause == "unknown" and not (lost_its_link or lacks_the_file):
        return None
    evidence = "\n".join([whole, *said_so])
    remedies = (remedy for sign, remedy in _BY_WHAT_IS_FETCHED.items() if re.search(sign, evidence))
    return "network", next(remedies, DOWNLOAD_REMEDY)


def _model_is_newer(error: LogError, root: Candidate, above: list[Line]) -> Better:
    if root.start.ready or error.only_consequence:
        return None
    if error.cause not in (*_SAYS_LITTLE, "unsupported", "weights-mismatch", "model-config"):
        return None
    if not any(_HAS_NO_CODE_FOR_IT.search(line.text) for line in above):
        return None
    return "unknown-architecture", (
        "The engine has no code of its own for this model, and Transformers' code failed in its place. The "
        "engine is most likely older than the model: upgrade it."
    )


def _what_took_the_memory(error: LogError, root: Candidate, above: list[Line]) -> Better:
    if error.cause not in ("killed", "host-memory"):
        return None
    is_certain = error.cause == "host-memory" or bool(re.search(r"(?i)oom|out of memory", error.line))
    cause: Cause = "host-memory" if is_certain else "killed"
    said = "Host memory ran out" if is_certain else "It was killed, most likely for want of host memory,"
    for line in reversed(above[-LAST_LINES:]):
        if _SAVES_A_PROMPT.search(line.text):
            limit = "Lower --cache-ram (in MiB; 0 turns it off), or raise the memory limit."
            return cause, f"{said} while it saved to the prompt cache. {limit}"
        if _MAKES_A_CHECKPOINT.search(line.text):
            return (
                cause,
                f"{said} while it kept checkpoints. Lower --ctx-checkpoints, or raise the memory limit.",
            )
        if _COMPILES.search(line.text):
            return (
                cause,
                f"{said} while it compiled kernels. Run fewer compilers at once, as with MAX_JOBS=2.",
            )
        if _WORKS_ON.search(line.text):
            break
    return None
