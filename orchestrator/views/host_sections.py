"""The parts of a report about the machine: the fix to paste, what is still changed, and how to undo it."""

import shlex
from dataclasses import replace

from orchestrator.transcript.actions import RESTART
from orchestrator.transcript.secret_names import MASK
from orchestrator.views import launches, patches
from orchestrator.views.fixes import Fix
from orchestrator.views.parts import Code, Part, Section
from orchestrator.views.summary import LeftChanged, Summary
from orchestrator_tools.values.typed_launch import TypedLaunch

FLAGS = "What changes in the launch"
MASKED = "Where it says [secret:…], put your own value back before you paste it."
SAME_SHELL = "It names only the variables that engines read, so use the shell that the server came from."


def fix_sections(summary: Summary) -> list[Section]:
    return [_fix(summary, fix) for fix in summary.fixes]


def _fix(summary: Summary, fix: Fix) -> Section:
    if fix.in_force:
        title = "The fix, which is in force" if fix.causes else "The launch now in force"
    else:
        title = "The fix, which is not in force"
    if len(summary.fixes) > 1 and fix.causes:
        title += f": {', '.join(fix.causes)}"
    section = Section("fix", title, [f"Measured with this fix: {fix.result}."] if fix.result else [])
    if fix.flags:
        section.parts.append(Code(_flag_lines(fix.flags), "diff", FLAGS))
    if fix.in_force and fix.edits:
        section.parts.append("These edits are made already. Paste them to make the same on another machine.")
    section.parts += [Code(each.text, each.language, each.title, to_paste=True) for each in fix.edits]
    if fix.launch and fix.in_force:
        section.parts.append(
            replace(_launch(fix.launch, "The whole launch", fix.flags), is_for_the_file=True)
        )
    elif fix.launch:
        launch = _launch(fix.launch, "Stop the server, and start it with this launch", fix.flags)
        lead = f"unset {' '.join(fix.unset)}; " if fix.unset else ""
        section.parts += [replace(launch, text=lead + launch.text), SAME_SHELL]
    elif fix.other_code:
        section.parts.append(f"Start the server from {' and '.join(fix.other_code)}, with the same launch.")
    elif not fix.in_force:
        section.parts.append("Then restart the server, with the same launch.")
    section.parts += _lasting(summary, fix) if fix.in_force else _way_back(fix)
    if any(MASK.search(part.text) for part in section.parts if isinstance(part, Code) and part.to_paste):
        section.parts.append(MASKED)
    return section


def _flag_lines(flags: list[launches.Difference]) -> str:
    sides = [(sign, typed) for each in flags for sign, typed in (("-", each.before), ("+", each.after))]
    return "\n".join(f"{sign} {typed}" for sign, typed in sides if typed)


def _launch(
    launch: TypedLaunch, title: str, flags: list[launches.Difference], *, is_detail: bool = False
) -> Code:
    return Code(
        launch.line,
        "sh",
        title,
        to_paste=True,
        is_detail=is_detail,
        is_for_the_file=is_detail,
        inherited=tuple(launches.inherited_variables(launch, flags)),
        changed=tuple(each.after for each in flags if each.after),
    )


def _lasting(summary: Summary, fix: Fix) -> list[Part]:
    parts: list[Part] = [summary.lasting] if summary.lasting else []
    says_more = set(summary.own_file_diff.splitlines()) - set(_flag_lines(fix.flags).splitlines())
    if says_more:
        patch = patches.relative(summary.own_file_diff, [])
        text = patch.command if patch.root else patch.text
        parts.append(Code(text, "diff", "The same change for your own file", to_paste=True))
    return parts


def _way_back(fix: Fix) -> list[Part]:
    steps = []
    if any(each.language == "diff" for each in fix.edits):
        steps.append("paste each patch again with `apply -R`, the last first")
    if any(each.language != "diff" for each in fix.edits):
        steps.append("take back each command (`orchestrator undo last` does so for one of ours)")
    if not (fix.launch and fix.launch_before):
        return [f"To undo it: {', '.join([*steps, 'and restart the server'])}."] if steps else []
    before = [launches.Difference(each.name, each.after, each.before) for each in fix.flags]
    title = "To undo it, start the server as it is now"
    launch = _launch(fix.launch_before, title, before, is_detail=True)
    unlisted = [name for name in fix.unset if not launches.has_variable(fix.launch_before, name)]
    if exports := [each.before for each in fix.flags if each.before and each.name in unlisted]:
        launch = replace(launch, text=f"export {' '.join(exports)}; {launch.text}")
    return [launch, f"To undo the edits, {', and '.join(steps)}."] if steps else [launch]


def still_changed(summary: Summary) -> Section:
    section, server = Section("left", "Still changed"), summary.server
    is_told_above = any(fix.in_force and fix.flags for fix in summary.fixes)
    if summary.left_changed:
        section.parts.append(list(dict.fromkeys(_left(each, is_told_above) for each in summary.left_changed)))
    if server and server.launch_changes and not is_told_above:
        section.parts.append(f"Against the launch that was found: {'; '.join(server.launch_changes)}.")
    if server and server.was_up and server.state == "down":
        section.parts.append("The server was up, and is down.")
    if summary.ran_own_commands:
        section.parts.append("Your `start` and `stop` commands ran, and what they wrote is not put back.")
    if not section.parts:
        return Section("left", "Still changed", ["Nothing."])
    if summary.not_loaded:
        paths = ", ".join(summary.not_loaded)
        section.parts.append(
            f"Changed after the server started, so perhaps not loaded until its next start: {paths}"
        )
    in_a_fix = {edit.change for fix in summary.fixes for edit in fix.edits}
    for each in summary.left_changed:
        if each.diff and each.tool != RESTART and each.id not in in_a_fix:
            title = f"{each.summary} (paths from {each.patch.root})" if each.patch.root else each.summary
            section.parts.append(Code(each.patch.text, "diff", title, is_detail=True, is_for_the_file=True))
    return section


def _left(change: LeftChanged, is_told_above: bool) -> str:
    """A restart's own words hold it against the launch before it, which may have been a trial's."""
    words = "The launch, as above" if is_told_above and change.tool == RESTART else change.summary
    return f"{words} ({change.why})"


def undo_section(summary: Summary) -> Section:
    section = Section("undo", "To undo")
    if summary.left_changed:
        title = "In a lab that `orchestrator lab up` made" if summary.lab else ""
        run = str(summary.folder.absolute()) if summary.folder else summary.run
        section.parts.append(Code(f"orchestrator undo {shlex.quote(run)}", "sh", title, to_paste=True))
        if summary.folder is None:
            section.parts.append(
                "If the run is not kept in ./transcripts, give its folder in place of its id."
            )
    return section
