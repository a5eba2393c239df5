"""The closing report, written once as sections and shown as Markdown or in the terminal."""

import re
from dataclasses import dataclass, field
from itertools import groupby

from rich.console import Console

from orchestrator.ledger.entries import BY_PROBES
from orchestrator.ledger.figures import figure, metric_name
from orchestrator.ledger.summary import HypothesisSummary, Summary
from orchestrator.transcript.events import WELL
from orchestrator.views.narration import LAB_NOTICE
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


@dataclass
class Section:
    title: str
    parts: list[str | list[str] | Code] = field(default_factory=list)  # a paragraph, bullets, or code


def headline(summary: Summary) -> str:
    if summary.undone and summary.finished and not summary.changed_anything:
        return "That run changed nothing, so nothing was undone."
    if summary.undone and summary.finished:
        return "Not everything could be undone." if summary.left_changed else "Undone."
    if not summary.finished:
        return f"Unfinished. Go on with `orchestrator resume {summary.run}`, or use `undo`."
    return HEADLINES.get(summary.outcome or "", "Finished. No symptom was measured.")


def sections(summary: Summary) -> list[Section]:
    causes = [each for each in summary.hypotheses if each.cause]
    others = [each for each in summary.hypotheses if not each.cause]
    opening = Section(headline(summary), [LAB_NOTICE] * bool(summary.lab))
    opening.parts += [f"Closing words: {summary.words}" if summary.quoted else summary.words] * bool(
        summary.words
    )
    opening.parts += [figures] if (figures := _figures(summary)) else []
    for heading, _, block in (note.partition("\n") for note in summary.notes if "\n" in note):
        opening.parts += [heading, Code(block, "text")]
    found = [
        opening,
        *map(_cause, causes),
        Section("The fixed launch", [Code(summary.command, "sh")] if summary.command else []),
        _listing("Ruled out", [each for each in others if each.status == "ruled_out"]),
        _listing(
            "Not settled", [e for e in others if e.status in ("inconclusive", "suspected") and not e.untested]
        ),
        _listing("Not tested", [e for e in others if e.status in ("open", "skipped") or e.untested]),
        _still_changed(summary),
    ]
    return [section for section in found if section.parts or section is opening]


def _figures(summary: Summary) -> list[str]:
    pairs = [(metric_name(summary.metric or ""), summary.before, summary.after)]
    pairs += [("tok/s", summary.before_tok_s, summary.after_tok_s)] * (summary.metric != "tok_s")
    moved = summary.before != summary.after or summary.left_changed
    lines = [
        f"{name}: {figure(before)}" + (f" → {figure(after)}" if moved else "")
        for name, before, after in pairs
        if before is not None
    ]
    lines += [f"workload: {summary.workload}"] * bool(summary.workload)
    lines += [note for note in summary.notes if "\n" not in note]
    tokens = f", {summary.tokens:,} model tokens" * bool(summary.tokens)
    return [*lines, f"{count(summary.restarts, 'restart')} in {duration(summary.seconds)}{tokens}"]


def _cited(each: HypothesisSummary) -> str:
    return f" (events {', '.join(f'#{seq}' for seq in each.evidence)})" if each.evidence else ""


def _table(each: HypothesisSummary) -> list[str | list[str] | Code]:
    width = max((len(label) for label, _ in each.table), default=0)
    rows = [f"{label:<{width}}  {figure(value)}" for label, value in each.table]
    return [Code("\n".join(rows), "text")] if rows else []


def _cause(each: HypothesisSummary) -> Section:
    kind = "confirmed" if each.status == "confirmed" else "diagnosed, not confirmed"
    section = Section(f"Cause ({kind}): {each.id}", [each.claim, f"Evidence: {each.reason}{_cited(each)}"])
    section.parts += _table(each)
    section.parts += [each.untested] if each.untested else []
    section.parts += [f"Guilty: {each.culprit}", Code(each.diff, "diff")] if each.culprit else []
    section.parts += [f"Remedy: {each.remedy}"] * bool(each.remedy)
    if each.command and each.status == "confirmed" and not each.kept:
        section.parts += ["This launch was tested, and not kept:", Code(each.command, "sh")]
    return section


def _listing(title: str, hypotheses: list[HypothesisSummary]) -> Section:
    """Those with the same reason share a line."""

    def why(each: HypothesisSummary) -> str:
        if each.reason.startswith(BY_PROBES):
            return f"{BY_PROBES}."
        cleared = f" Cleared: {'; '.join(each.cleared)}." if each.cleared else ""
        lead = f"{each.reason} " if each.untested and each.status == "suspected" else ""
        return (
            lead
            + (each.untested or each.reason or "The run ended before its turn.").removeprefix("Not tested: ")
            + cleared
        )

    lines = []
    for reason, group in groupby(sorted(hypotheses, key=why), why):
        members = list(group)
        cited = _cited(members[0]) if len(members) == 1 and members[0].status != "skipped" else ""
        lines.append(f"{', '.join(each.id for each in members)}: {reason}{cited}")
    tables = [part for each in hypotheses for part in _table(each)]
    return Section(title, [lines, *tables] if lines else [])


def _still_changed(summary: Summary) -> Section:
    if not summary.left_changed:
        return Section("Still changed", ["Nothing."])
    section = Section("Still changed", [[f"{each.summary} ({each.why})" for each in summary.left_changed]])
    if summary.not_loaded:
        paths = ", ".join(summary.not_loaded)
        section.parts.append(
            f"Changed after the server started, so perhaps not loaded until its next start: {paths}"
        )
    section.parts += [
        Code(each.diff, "diff")
        for each in summary.left_changed
        if each.diff and each.tool != "server_restart"
    ]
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
