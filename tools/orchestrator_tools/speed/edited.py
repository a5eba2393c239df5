"""Which of the functions in a profile a local edit has touched."""

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.host.output import capped
from orchestrator_tools.profiles.summary import Profile
from orchestrator_tools.pysource.outline import Definition, outline
from orchestrator_tools.source import patches
from orchestrator_tools.source.patches import FilePatch, Hunk
from orchestrator_tools.source.repo import Repo, shown

LEAST_SHARE = 0.05  # of the GPU's time
LONGEST_DIFF = 1500


class EditedFunction(BaseModel):
    function: str
    path: str
    gpu_share: float = Field(description="of the work that functions of this name in this file began")
    syncs: float = Field(description="a step")
    diff: str
    suspect: str = Field(description="its file, for git_revert")


def edited_functions(context: Context, source_root: str, profile: Profile) -> list[EditedFunction]:
    """The costliest first. One that began little work and made no sync is left out."""
    repo = Repo.at(context, source_root)
    (head,) = repo.commits("HEAD")
    whole_ms, found = sum(profile.kernels_ms.values()), []
    for patch in patches.since(repo, head):
        if patch.status != "modified" or not patch.path.endswith(".py"):
            continue
        functions = [
            each for each in outline(context.host.read(f"{repo.root}/{patch.path}")) if each.kind != "class"
        ]
        for hunk in patch.hunks:
            for name in dict.fromkeys(each.name for each in functions if _touches(hunk, each)):
                share = _of(name, patch, profile.functions_ms) / whole_ms
                syncs = _of(
                    name, patch, {k: v for k, v in profile.calls_by_function.items() if "Synchronize" in k}
                )
                if share >= LEAST_SHARE or syncs:
                    found.append(
                        EditedFunction(
                            function=name,
                            path=patch.path,
                            gpu_share=round(share, 3),
                            syncs=syncs,
                            diff=capped(shown(hunk.text), LONGEST_DIFF),
                            suspect=f"file:{head}:{patch.path}",
                        )
                    )
    return sorted(found, key=lambda each: (-each.gpu_share, -each.syncs))


def _touches(hunk: Hunk, function: Definition) -> bool:
    line = hunk.start + 1
    for text in patches.lines_of(hunk.text)[1:]:
        if text[:1] in b"+-" and function.start <= line <= function.end:
            return True
        line += text[:1] in b" +"
    return False


def _of(function: str, patch: FilePatch, figures: dict[str, float]) -> float:
    """A trace names a function without its class, as `forward in sglang/srt/models/llama.py`."""
    bare = function.rpartition(".")[2]
    places = ((words.rpartition(" in "), figure) for words, figure in figures.items())
    return sum(
        figure for (name, _, path), figure in places if name.split()[-1] == bare and patch.path.endswith(path)
    )
