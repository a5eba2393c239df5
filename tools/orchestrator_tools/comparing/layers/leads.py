"""Where the engine has a module's source, and which edits and recent commits touch that."""

import posixpath
import re

from orchestrator_tools.comparing.layers.jump import KINDS, Module
from orchestrator_tools.context import Context
from orchestrator_tools.source.repo import NoCheckoutError, Repo, git
from orchestrator_tools.source.suspects import Suspect, SuspectsArgs, git_suspects

RECENT_COMMITS = 20
# A module also runs these, from other files.
PARTS = {"attention": "rotary|rope|qkv|kv_?cache|o_proj", "MLP": "activation|silu|gelu|gate_up|down_proj"}
_TELLING_LINE = re.compile(r"(?m)^(?:[-+@]).*")  # of a diff: paths, changes, and the class that holds each


def source_file(context: Context, root: str, architecture: str, module: Module) -> str | None:
    """Engines name a class as Transformers does, or share it among models: LlamaMLP, but RMSNorm."""
    shared = module.type.removeprefix(architecture.partition("For")[0])
    names = [re.escape(name) for name in (module.type, shared, architecture) if name]
    found, _ = context.host.grep(rf"^class ({'|'.join(names)})\b", root, glob="*.py")

    def defining(name: str) -> list[str]:
        return sorted(
            (each.path for each in found if re.match(rf"class {re.escape(name)}\b", each.text)), key=len
        )

    of_the_model = defining(architecture)[:1]
    own = [path for path in defining(module.type) if path in of_the_model]
    of_all_models = [path for path in defining(shared) if "/layers/" in path and module.kind == "norm"]
    path = next(iter(own + of_all_models + of_the_model), None)
    return path and posixpath.relpath(path, posixpath.dirname(root))


def touching(context: Context, root: str, modules: list[Module], file: str | None) -> list[Suspect]:
    """Those that name the module come before those that only change its file."""
    try:
        repo = Repo.at(context, root)
    except NoCheckoutError:
        return []
    (commits,) = repo.ask(git("rev-list", "--first-parent", f"-{RECENT_COMMITS + 1}", "HEAD"))
    recent = git_suspects.run(context, SuspectsArgs(path=root, base=commits.split()[-1].decode())).items
    return in_order(recent, modules, file)


def in_order(recent: list[Suspect], modules: list[Module], file: str | None) -> list[Suspect]:
    patterns = [table[each.kind] for each in modules for table in (KINDS, PARTS) if each.kind in table]
    words = re.compile("|".join(patterns or [re.escape(each.name) for each in modules]), re.IGNORECASE)
    edits_first = sorted(recent, key=lambda each: each.commit is not None)
    naming = [each for each in edits_first if any(map(words.search, _TELLING_LINE.findall(each.diff)))]
    return naming + [each for each in edits_first if each not in naming and file and file in each.diff]
