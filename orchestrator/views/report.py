"""The closing report, written once as sections and shown as Markdown or in the terminal."""

import re
from dataclasses import dataclass, field
from itertools import groupby

from rich.console import Console

from orchestrator.doctor.report import Report
from orchestrator.method.figures import figure, metric_name, metric_value
from orchestrator.transcript.events import WELL
from orchestrator.views import checkup
from orchestrator.views.narration import LAB_NOTICE
from orchestrator.views.server_state import OPENINGS, status_words
from orchestrator.views.summary import CaseSummary, HypothesisSummary, Summary
from orchestrator.views.text import count, diff_text, duration, plain, printable

HEADLINES = {
    "healthy": "Healthy: the symptom is not there.",
    "fixed": "Fixed.",
    "improved": "Improved, but the symptom remains.",
    "cleared_by_restart": "Cleared by a restart alone. No setting is to blame, and it may come back.",
    "diagnosed": "Diagnosed: a cause was found, but the symptom remains.",
    "unexplained": "Unexplained: the symptom remains, and no cause was found.",
    "stopped": "Stopped before the end.",
}
MOST_DIFF_LINES = 40


@dataclass(frozen=True)
class Code:
    text: str
    language: str


Part = str | list[str] | Code  # a paragraph, bullets, or code


@dataclass
class Section:
    title: str
    parts: list[Part] = field(default_factory=list)


def headline(summary: Summary) -> str:
    """A server that is not up comes before all else."""
    words = _verdict_of_run(summary)
    is_down = summary.server is not None and summary.server.state in ("down", "not_answering")
    return f"{OPENINGS[summary.server.state]} {words}" if summary.server and is_down else words


def _verdict_of_run(summary: Summary) -> str:
    if summary.undone and summary.finished and not summary.changed_anything:
        return "That run changed nothing, so nothing was undone."
    if summary.undone and summary.finished:
        return "Not everything could be undone." if summary.left_changed else "Undone."
    if not summary.finished:
        return f"Unfinished. Go on with `orchestrator resume {summary.run}`, or use `undo`."
    if summary.checkup and summary.outcome is None:
        return checkup.headline(summary.checkup)
    return _verdict_of_case(summary, _hypotheses_of(summary, len(summary.cases) - 1))


def _verdict_of_case(case: CaseSummary, hypotheses: list[HypothesisSummary]) -> str:
    causes = [each for each in hypotheses if each.cause]
    match case.outcome:
        case "fixed" if any(each.unproved and each.kept for each in hypotheses):
            return "Fixed, but the cause is not proved."
        case "healthy" if any(each.status == "suspected" for each in hypotheses):
            return "Healthy by this measure, with a lead that was not tested."
        case "diagnosed" if case.figure_passes:
            return "Diagnosed: the figure is over the threshold, but a fault was proved."
        case "diagnosed" if causes and all(each.guess for each in causes):
            return "The symptom remains, and no cause was proved. What follows is a guess, by elimination."
        case "unexplained" if case.too_close_to_tell:
            return "Cannot tell: the figure is too near the threshold for its noise."
    return HEADLINES.get(case.outcome or "", "Finished. No symptom was measured.")


def _hypotheses_of(summary: Summary, case: int) -> list[HypothesisSummary]:
    return [each for each in summary.hypotheses if each.case == case]


def sections(summary: Summary) -> list[Section]:
    """The last case comes first, since it is what the run was about in the end."""
    opening = Section(headline(summary))
    if summary.server:
        is_down = summary.server.state in ("down", "not_answering")
        opening.parts.append(summary.server.detail if is_down else status_words(summary.server))
        if summary.server.state == "down" and summary.server.was_up and summary.server.command:
            opening.parts += ["It was up earlier in this run, as:", Code(summary.server.command, "sh")]
    if summary.lab:
        opening.parts.append(LAB_NOTICE)
    if summary.words:
        opening.parts.append(f"Closing words: {summary.words}" if summary.quoted else summary.words)
    tokens = f", {summary.tokens:,} model tokens" if summary.tokens else ""
    cost = f"{count(summary.restarts, 'restart')} in {duration(summary.seconds)}{tokens}"
    opening.parts += _figures(summary, bool(summary.left_changed), cost)

    hypotheses = _hypotheses_of(summary, len(summary.cases) - 1)
    found = [opening, *_causes(hypotheses), _fixed_launch(summary), *_listings(hypotheses)]
    for number in range(len(summary.cases) - 1):
        case, hypotheses = summary.cases[number], _hypotheses_of(summary, number)
        if case.outcome is not None:
            name = case.title or metric_name(case.metric or "")
            title = f"Earlier, {name}: {_verdict_of_case(case, hypotheses)}"
            found += [Section(title, _figures(case, False)), *_causes(hypotheses)]
    if summary.checkup:
        found += _checkup(summary.checkup)
    found.append(_still_changed(summary))
    return [section for section in found if section.parts]


def _checkup(found: Report) -> list[Section]:
    listed = []
    for each in found.findings:
        section = Section(f"{each.severity.capitalize()}: {each.id}", [each.claim, each.evidence])
        if each.remedy:
            section.parts.append(f"Remedy: {each.remedy}")
        if each.playbook:
            section.parts.append(Code(each.next, "sh"))
        listed.append(section)
    skipped = [f"{each.what}: {each.why}" for each in found.not_checked]
    fine = Section("Fine", [", ".join(found.fine)] if found.fine else [])
    return [*listed, fine, Section("Not checked", [skipped] if skipped else [])]


def _figures(case: CaseSummary, has_changed: bool, *more: str) -> list[Part]:
    pairs = {case.metric or "": (case.before, case.after)}
    pairs.setdefault("tok_s", (case.before_tok_s, case.after_tok_s))
    moved = case.before != case.after or has_changed
    lines = []
    for metric, (before, after) in pairs.items():
        if before is not None:
            shown = [metric_value(metric, value) for value in ([before, after] if moved else [before])]
            unit = (
                f" {case.unit}"
                if metric == case.metric and case.unit not in ("", metric_name(metric))
                else ""
            )
            lines.append(f"{metric_name(metric)}: {' → '.join(shown)}{unit}")
    if case.workload:
        lines.append(f"workload: {case.workload}")
    parts: list[Part] = [[*lines, *(note for note in case.notes if "\n" not in note), *more]]
    for heading, _, block in (note.partition("\n") for note in case.notes if "\n" in note):
        parts += [heading, Code(block, "text")]
    return parts


def _causes(hypotheses: list[HypothesisSummary]) -> list[Section]:
    return [_cause(each) for each in hypotheses if each.cause or each.unproved]


def _listings(hypotheses: list[HypothesisSummary]) -> list[Section]:
    groups: dict[str, list[HypothesisSummary]] = {
        "Leads": [],
        "Ruled out": [],
        "Not settled": [],
        "Not tested": [],
    }
    for each in hypotheses:
        if each.cause or each.unproved:
            continue
        if each.status == "ruled_out":
            groups["Ruled out"].append(each)
        elif each.status == "suspected" and each.untested:
            groups["Leads"].append(each)
        elif each.status in ("open", "skipped") or each.untested:
            groups["Not tested"].append(each)
        else:
            groups["Not settled"].append(each)
    return [_listing(title, members) for title, members in groups.items()]


def _fixed_launch(summary: Summary) -> Section:
    section = Section("The fixed launch", [Code(summary.command, "sh")] if summary.command else [])
    if summary.command and summary.lasting:
        section.parts.append(summary.lasting)
    if summary.command and summary.own_file_diff:
        section.parts.append(Code(summary.own_file_diff, "diff"))
    return section


def _cited(each: HypothesisSummary) -> str:
    return f" (events {', '.join(f'#{seq}' for seq in each.evidence)})" if each.evidence else ""


def _table(each: HypothesisSummary) -> list[Part]:
    width = max((len(label) for label, _ in each.table), default=0)
    rows = [f"{label:<{width}}  {figure(value)}" for label, value in each.table]
    return [Code("\n".join(rows), "text")] if rows else []


def _cause(each: HypothesisSummary) -> Section:
    if each.status == "confirmed":
        title = "Cause (confirmed)"
    elif each.unproved:
        title = "Likely cause (not proved)"
    else:
        title = "Best guess (nothing else remains)" if each.guess else "Cause (diagnosed, not confirmed)"
    section = Section(f"{title}: {each.id}", [each.claim])
    if each.culprit:
        section.parts.append(f"Guilty: {each.culprit}")
    section.parts += [*_whole(f"Evidence: {each.reason}", _cited(each)), *_table(each)]
    if each.untested:
        section.parts += _whole(each.untested)
    if each.culprit and each.diff:
        section.parts.append(Code(each.diff, "diff"))
    if each.remedy:
        section.parts.append(f"Remedy: {each.remedy}")
    if each.command and each.status == "confirmed" and not each.kept:
        section.parts += ["This launch was tested, and not kept:", Code(each.command, "sh")]
    return section


def _whole(words: str, ending: str = "") -> list[Part]:
    """A refusal may bring a diff for the user's own file, which must keep its lines."""
    first, _, rest = words.partition("\n")
    return [first + ending, Code(rest.strip("\n"), "text")] if rest.strip() else [first + ending]


def _listing(title: str, hypotheses: list[HypothesisSummary]) -> Section:
    """Those with the same reason share a line."""

    def why(each: HypothesisSummary) -> str:
        words = (each.untested or each.reason or "The run ended before its turn.").removeprefix(
            "Not tested: "
        )
        if each.untested and each.status == "suspected":
            words = " ".join(filter(None, [each.reason, each.remedy and f"To try: {each.remedy}", words]))
        return f"{words} Cleared: {'; '.join(each.cleared)}." if each.cleared else words

    lines: list[str] = []
    blocks: list[Part] = []
    for reason, group in groupby(sorted(hypotheses, key=why), why):
        members = list(group)
        cited = _cited(members[0]) if len(members) == 1 and members[0].status != "skipped" else ""
        line, *rest = _whole(f"{', '.join(each.id for each in members)}: {reason}", cited)
        lines.append(str(line))
        blocks += [block for block in rest if block not in blocks]
    blocks += [part for each in hypotheses for part in _table(each)]
    return Section(title, [lines, *blocks] if lines else [])


def _still_changed(summary: Summary) -> Section:
    section = Section("Still changed")
    if summary.left_changed:
        section.parts.append([f"{each.summary} ({each.why})" for each in summary.left_changed])
    if summary.server and summary.server.launch_changes:
        section.parts.append(
            f"Against the launch that was found: {'; '.join(summary.server.launch_changes)}."
        )
    if summary.server and summary.server.was_up and summary.server.state == "down":
        section.parts.append("The server was up, and is down.")
    if not section.parts:
        return Section("Still changed", ["Nothing."])
    if summary.not_loaded:
        paths = ", ".join(summary.not_loaded)
        section.parts.append(
            f"Changed after the server started, so perhaps not loaded until its next start: {paths}"
        )
    edits = [each for each in summary.left_changed if each.diff and each.tool != "server_restart"]
    section.parts += [Code(each.diff, "diff") for each in edits]
    return section


def markdown(summary: Summary) -> str:
    blocks = []
    for at, section in enumerate(sections(summary)):
        blocks.append(f"{'##' if at else '#'} {_escaped(section.title)}")
        blocks += [_escaped(f"Run {summary.run} on {summary.where}.")] * (at == 0)
        for part in section.parts:
            if isinstance(part, Code):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
                blocks.append(f"{fence}{part.language}\n{printable(part.text).rstrip()}\n{fence}")
            else:
                blocks.append(
                    _escaped(part) if isinstance(part, str) else "\n".join(f"- {_escaped(i)}" for i in part)
                )
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    special = r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])|^[#+-]"
    return re.sub(special, r"\\\g<0>", printable(" ".join(text.split("\n"))))


def show(console: Console, summary: Summary, *, diffs: bool = False) -> None:
    """Without `diffs`, those of the changes left are in report.md alone."""
    good = summary.outcome in WELL
    for at, section in enumerate(sections(summary)):
        console.print()
        console.print(
            plain(section.title, "bold" if at else "bold green" if good else "bold yellow"), soft_wrap=True
        )
        for part in section.parts:
            if not isinstance(part, Code):
                for text in [part] if isinstance(part, str) else part:
                    _paragraph(console, "  " if isinstance(part, str) else "  - ", text)
            elif part.language != "diff":
                console.print(
                    plain("  " + part.text.replace("\n", "\n  "), "cyan"), soft_wrap=True
                )  # whole, to copy
            elif diffs or section.title != "Still changed":
                lines = part.text.splitlines()
                more = [f"… {len(lines) - MOST_DIFF_LINES} more lines in report.md"] * (
                    len(lines) > MOST_DIFF_LINES
                )
                console.print(diff_text("\n".join(lines[:MOST_DIFF_LINES] + more)), soft_wrap=True)


def _paragraph(console: Console, lead: str, text: str) -> None:
    lines = (
        plain(text).wrap(console, max(20, console.width - len(lead)))
        if console.is_terminal
        else [plain(text)]
    )
    console.print(plain(lead) + plain("\n" + " " * len(lead)).join(lines), soft_wrap=True)
