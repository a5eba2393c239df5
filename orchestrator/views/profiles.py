"""What `explain` prints of a profiler's trace."""

from orchestrator.views.text import count, one_line
from orchestrator_tools.profiles.summary import Figures, Gain, Profile

MOST_ROWS = 5
LONGEST_NAME = 120
SWAPPED = 0.8  # of the reference's step
MOSTLY_WAITS = 0.5  # as a busy share


def of_one(profile: Profile) -> str:
    sections = [
        _opening(profile),
        _graphs_look_off(profile),
        _rows("A step's time, in ms:", profile.parts_ms, len(profile.parts_ms)),
        _rows("The longest kernels, in ms:", profile.kernels_ms),
        _rows("The functions that began that work, in ms:", profile.functions_ms),
    ]
    return "\n\n".join(filter(None, [*sections, *_caveats(profile)]))


def of_two(reference: Profile, profile: Profile, gain: Gain) -> str:
    opening = (
        f"A step takes {profile.step_ms:.2f} ms against {reference.step_ms:.2f}, and the GPU is busy "
        f"{profile.busy_share:.0%} of it against {reference.busy_share:.0%}."
    )
    if profile.step_ms < SWAPPED * reference.step_ms:
        opening += " So this one is the faster, and --against takes the faster. Are the two swapped?"
    sections = [
        _rows("More ms a step:", gain.parts_ms),
        _rows("In these kernels:", gain.kernels_ms),
        _rows("Begun by these functions:", gain.functions_ms),
        _rows("More calls a step:", {name.replace("_", " "): more for name, more in gain.calls.items()}),
        _rows("Made by these functions:", gain.calls_by_function),
    ]
    found = list(filter(None, sections)) or ["Nothing has grown beyond noise."]
    if reference.has_stacks != profile.has_stacks:
        caveats = ["Only one has Python's stacks, which slow the CPU. So its waiting is not compared."]
    else:
        caveats = _caveats(profile)
    if not (reference.steps and profile.steps):
        caveats.append("A trace that marks no step is taken as one, so both must be of the same work.")
    elif reference.step_mark != profile.step_mark:
        ours, theirs = (one_line(each.step_mark or "", LONGEST_NAME) for each in (profile, reference))
        opening = f"The two are not of the same work, but {ours} against {theirs}.\n\n{opening}"
    return "\n\n".join([opening, *found, *caveats])


def _opening(profile: Profile) -> str:
    calls = profile.calls
    whole = (
        f"{count(profile.steps, 'step')}. One takes"
        if profile.steps
        else "No step is marked. The whole takes"
    )
    return (
        f"{whole} {profile.step_ms:.2f} ms, and the GPU is busy {profile.busy_share:.0%} of that.\n"
        f"Launches: {calls['launches']:g}, of which graphs: {calls['graph_launches']:g}. "
        f"Syncs: {calls['syncs']:g}. Copies: {calls['copies']:g}."
    )


def _graphs_look_off(profile: Profile) -> str:
    is_eager = profile.steps > 1 and not profile.calls["graph_launches"] and not profile.has_stacks
    if not (is_eager and profile.busy_share < MOSTLY_WAITS):
        return ""
    return "The GPU mostly waits for single launches. If these steps decode, check that CUDA graphs are on."


def _caveats(profile: Profile) -> list[str]:
    if not profile.has_stacks:
        return ["To see the functions, trace with Python's stacks (with_stack)."]
    hidden = " A graph hides its functions, so trace a prefill, or with graphs off, to see those."
    return [
        "Python's stacks slow the CPU, so the GPU waits more than it otherwise would."
        + hidden * bool(profile.calls["graph_launches"])
    ]


def _rows(title: str, figures: Figures, most: int = MOST_ROWS) -> str:
    rows = [f"{value:9.2f}  {one_line(name, LONGEST_NAME)}" for name, value in list(figures.items())[:most]]
    return "\n".join([title, *rows]) if rows else ""
