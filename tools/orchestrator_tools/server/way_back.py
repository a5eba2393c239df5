"""Whether a running launch could be started again. A server outlives its files, so ask before any stop."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from orchestrator_tools.context import Context, together
from orchestrator_tools.engines import hub
from orchestrator_tools.engines.shards import all_shards
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.server.launch import run_like
from orchestrator_tools.server.launch_edit import help_if_known, installed_help
from orchestrator_tools.server.logs import log_path
from orchestrator_tools.values.launch import Launch

DELETED = " (deleted)"
_NAMES_NO_INPUT = re.compile(
    r"alias|name|prefix$|root-path|url|hf-|docker|key$|prompt$|regex|host|endpoint|route"  # no file at all
    r"|log-file|log-dir|-log$|dump|output|export|cache|trace|profil|storage|download|socket|target"  # outputs
    r"|pid-?file|save|metrics|stats"
)
_NAMES_A_PATH = re.compile(r"(file|paths?|dir|^config|mmproj|lora|lora-scaled|control-vector)$")
_NAMES_A_MODEL = re.compile(r"(^|draft-)(model|tokenizer)(-path|-draft)?$|lora-(paths|modules)$")
_LOOKS_LIKE_A_PATH = re.compile(
    r"^(/|~/|\.\.?/)|\.(gguf|safetensors|bin|pt|json|jinja2?|ya?ml|txt|pem|crt|key|py|gbnf)$"
)
_NAMES_WEIGHTS = re.compile(r"(--|draft-)model(-path)?$|speculative-config")
_LOADS_ITS_OWN_WAY = re.compile(r"load-format|config-format|hf-config-path")
_SHARDED = (".safetensors", ".gguf")
_WEIGHTS = (*_SHARDED, ".bin", ".pt", ".pth")
_CONFIGS = {"config.json", "params.json"}
_CANNOT_LOAD = re.compile(r"No module named.*|error while loading shared libraries.*|can't open file.*")


def refusal(problems: list[str]) -> str | None:
    if not problems:
        return None
    return (
        f"The server was not stopped, because it could not be started again: {'; '.join(problems)}. "
        "Put that right, and try again."
    )


def missing_for_direct_start(context: Context, launch: Launch, *, at_a_glance: bool = False) -> list[str]:
    """What is wrong with the folder, the program, the log, and the files that the launch names.

    A glance does not run a Python engine, whose `--help` takes ten seconds. That is left to the restart.
    """
    if launch.cwd and not exists(context, launch.cwd):
        return [f"its working folder {launch.cwd.removesuffix(DELETED)} is gone"]
    may_run_it = not (at_a_glance and launch.adapter.is_python)
    help_text = (installed_help if may_run_it else help_if_known)(context, launch)
    named = named_paths(launch, help_text)
    found: list[list[str]] = together(
        partial(program_problems if may_run_it else _program_gone, context, launch),
        partial(_log_problems, context, launch),
        partial(_missing_of, context, launch, named),
        partial(_unreadable_files, context, launch, list(named)),
    )
    return [problem for problems in found for problem in problems]


def missing_files(context: Context, launch: Launch) -> list[str]:
    """Of the paths that its arguments, its config file and its engine's variables name."""
    return _missing_of(context, launch, named_paths(launch, installed_help(context, launch)))


def _missing_of(context: Context, launch: Launch, named: dict[str, tuple[str, str]]) -> list[str]:
    there = together(*(partial(exists, context, path) for path in named))
    problems = []
    for (path, (flag, word)), is_there in zip(named.items(), there, strict=True):
        if is_there:
            problems += [f"{part} ({flag}) is gone" for part in _missing_parts(context, launch, path, flag)]
        elif not _is_hub_model(context, launch, word):
            problems.append(f"{path} ({flag}) is gone")
    return problems


def _missing_parts(context: Context, launch: Launch, path: str, flag: str) -> list[str]:
    """A model is often more than the path that names it: shards beside a file, or a folder's files."""
    folder, name = posixpath.split(path)
    names = all_shards(name)
    if len(names) > 1:
        shards = [f"{folder}/{each}" for each in names]
        return [shard for shard in shards if not exists(context, shard)][:1]
    loads_its_own_way = any(_LOADS_ITS_OWN_WAY.search(each) for each in launch.requested())
    if (
        not _NAMES_WEIGHTS.search(flag)
        or loads_its_own_way
        or (files := _files_in(context, launch, path)) is None
    ):
        return []
    weights = [name for name in files if name.endswith(_WEIGHTS)]
    if not weights:
        return [f"every file of weights in {path}"]
    if not (files & _CONFIGS or any(name.endswith(".gguf") for name in weights)):
        return [f"{path}/config.json"]
    # A folder may hold a stray shard of another set, so one whole set is enough.
    gaps = [sorted(set(all_shards(name)) - files) for name in sorted(weights) if name.endswith(_SHARDED)]
    return [f"{path}/{gaps[0][0]}"] if gaps and all(gaps) else []


def _files_in(context: Context, launch: Launch, folder: str) -> set[str] | None:
    """Their names, less broken links. None if it is no folder, or cannot be seen whole."""
    try:
        info = context.host.stat(folder)
        if info is None or info.kind != "directory":
            return None
        entries, is_cut = context.host.walk(folder, depth=1)
    except InterruptedStepError:
        raise
    except ToolError:
        return None
    # Seen from the host, a link that leads to one of a container's own paths only looks broken.
    in_container = launch.place is not None and bool(launch.place.enter)
    names = {posixpath.basename(each.path) for each in entries if each.kind != "other" or in_container}
    return None if is_cut else names


def names_an_input(variable: str, value: str) -> bool:
    """Whether a variable's value is the path of something that the server reads."""
    is_one_path = value.startswith("/") and ":" not in value
    return is_one_path and not _NAMES_NO_INPUT.search(variable.lower().replace("_", "-"))


def named_paths(launch: Launch, help_text: str | None) -> dict[str, tuple[str, str]]:
    """Each absolute path, with its flag and the word that names it."""
    arguments = launch.argv[len(launch.entry) :]
    # A flag may be given twice, and `requested` keeps the last.
    typed = [(flag, word) for flag, word in pairwise(arguments) if flag.startswith("--") and "=" not in flag]
    requested = launch.adapter.requested(launch.command, launch.config, help_text)
    paths = {}
    for flag, value in [*requested.items(), *typed]:
        for name, word in _words(flag.lstrip("-").replace("_", "-"), value):
            is_path = (
                _NAMES_A_PATH.search(name) or _NAMES_A_MODEL.search(name) or _LOOKS_LIKE_A_PATH.search(word)
            )
            if is_path and not _NAMES_NO_INPUT.search(name) and (launch.cwd or word.startswith("/")):
                home = (launch.env or {}).get("HOME", "~")
                expanded = home + word[1:] if word.startswith("~/") else word
                paths[posixpath.join(launch.cwd or "", expanded.removeprefix("./"))] = (flag, word)
    return paths


def _words(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            is_method_name = key == "model" and "/" not in str(inner)  # as in {"model": "ngram"}
            if not is_method_name:
                yield from _words(str(key).replace("_", "-"), inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _words(name, inner)
    elif isinstance(value, str) and value and not re.search(r"^-|^\[|://|[{\n]", value):
        if re.search("lora|control-vector", name):  # NAME=PATH, or PATH:SCALE, parted by commas
            yield from ((name, re.sub(r"^[\w.-]+=|:[-\d.]+$", "", word)) for word in value.split(","))
        else:
            yield name, value


def _is_hub_model(context: Context, launch: Launch, word: str) -> bool:
    """`org/model` is a folder beside the server, or else a model in one of the hub's caches."""
    if not launch.adapter.traits.takes_hub_names or _LOOKS_LIKE_A_PATH.match(word):
        return False
    env = launch.env or {}
    if launch.env is None or any("MODELSCOPE" in name for name in env):
        return True  # we cannot say where it is kept
    name = "/".join(word.partition(":")[0].split("/")[:2])
    folders = hub.model_folders(name, env, launch.requested(), launch.cwd or "")
    return any(exists(context, folder) for folder in folders)


def program_of(context: Context, launch: Launch) -> str | None:
    """The file to run: what its first word leads to, or else the one that the process was loaded from."""
    script = (
        'for each; do path=$(command -v "$each") && test -f "$path" -a -x "$path" && exec echo "$path"; done'
    )
    candidates = [launch.argv[0], *([launch.executable.removesuffix(DELETED)] if launch.executable else [])]
    return run_like(context, launch, ["/bin/sh", "-c", script, "sh", *candidates]).stdout.strip() or None


def lasting_build_name(launch: Launch) -> str | None:
    """As a restart's `build` takes it. An upgrade moves a tag or a link, so it names what those lead to."""
    if launch.in_container:
        return launch.place.image if launch.place else None
    program = launch.argv[0] if launch.argv and launch.adapter.is_python else launch.executable or ""
    return program if program.startswith("/") and not program.endswith(DELETED) else None


def program_problems(context: Context, launch: Launch) -> list[str]:
    if gone := _program_gone(context, launch):
        return gone
    return [] if installed_help(context, launch) else _load_failure(context, launch)


def _program_gone(context: Context, launch: Launch) -> list[str]:
    # With a venv's link gone, the Python that it led to is still there, and knows none of its packages.
    named_in_full = "/" in launch.argv[0] and launch.adapter.is_python
    scripts = [word for at, word in enumerate(launch.entry) if "/" in word and (at or named_in_full)]
    gone = [word for word in scripts if not exists(context, posixpath.join(launch.cwd or "", word))]
    if gone or program_of(context, launch) is None:
        return [f"its program {(gone or launch.argv)[0]} is gone, or cannot be run"]
    return []


def _load_failure(context: Context, launch: Launch) -> list[str]:
    """Whether the program still finds its libraries and its package."""
    done = run_like(context, launch, [*launch.entry, launch.adapter.help_flag])
    error = _CANNOT_LOAD.search(done.stderr) if done.code else None
    return [f"`{shlex.join(launch.entry)}` no longer runs ({error[0][:200]})"] if error else []


def _log_problems(context: Context, launch: Launch) -> list[str]:
    log = place = log_path(context, launch)
    while (info := context.host.stat(place)) is None:
        place = posixpath.dirname(place)
    if info.writable:
        return []
    return [f"{context.host.identity.user} cannot write its log {log} (or name another with --log FILE)"]


def _unreadable_files(context: Context, launch: Launch, named: list[str]) -> list[str]:
    paths = context.host.unreadable(named, launch.uid, launch.inherited)
    return [f"its user cannot read {path}" for path in paths]


def exists(context: Context, path: str) -> bool:
    try:
        info = context.host.stat(path)
        is_broken_link = info is not None and info.kind == "other" and not context.host.stat(info.real_path)
    except InterruptedStepError:
        raise
    except ToolError:
        return True  # we may not look, which says nothing of the server's user
    return info is not None and not is_broken_link
