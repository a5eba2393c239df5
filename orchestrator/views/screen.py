"""The report cut down to the screen on which a command ends. What is left out is counted."""

from collections import Counter
from dataclasses import replace

from orchestrator.views import sections as whole
from orchestrator.views.host_sections import FLAGS
from orchestrator.views.parts import Cited, Code, Part, Section
from orchestrator.views.summary import HypothesisSummary, Summary


def sections(summary: Summary) -> list[Section]:
    found = whole.after_undo(summary) if summary.undone else whole.sections(summary, _worth_reading(summary))
    if found[-1].kind == "undo":  # it goes under what is still changed
        undo = found.pop()
        found[-1].parts += [replace(part, title=undo.title) for part in undo.parts if isinstance(part, Code)]
    return [_shortened(summary, each) for each in found]


def left_out(summary: Summary) -> str:
    shown = _worth_reading(summary)
    groups = Counter(whole.group_of(each) for each in whole.not_causes(summary) if each not in shown)
    counts = [f"{groups[title]} {title.partition(',')[0].lower()}" for title in whole.GROUPS if groups[title]]
    return f"Other hypotheses: {', '.join(counts)}." if counts and not summary.undone else ""


def _worth_reading(summary: Summary) -> list[HypothesisSummary]:
    """The leads. With no cause to show, also what was tried or wanted, and settled nothing."""
    has_a_cause = any(map(whole.is_named_as_cause, summary.hypotheses_of(len(summary.cases) - 1)))
    return [
        each
        for each in whole.not_causes(summary)
        if whole.group_of(each) in (whole.GONE_ALONG, "Leads", "Not settled")
        or (each.was_wanted and each.status != "ruled_out" and not has_a_cause)
    ]


def _shortened(summary: Summary, section: Section) -> Section:
    dropped = [whole.workload(case) for case in summary.cases]
    if section.about and section.about.kept and summary.fixes:  # the fix follows, as it was made
        dropped.append(whole.remedy(section.about))
    parts = (_on_screen(part, dropped) for part in section.parts)
    return replace(section, parts=[part for part in parts if part])


def _on_screen(part: Part, dropped: list[str]) -> Part:
    if isinstance(part, list):
        return [words for each in part if (words := _uncited(each)) not in dropped]
    if isinstance(part, str | Cited):
        return "" if part in dropped else _uncited(part)
    if isinstance(part, Code):
        return "" if part.is_for_the_file else replace(part, title="") if part.title == FLAGS else part
    return part


def _uncited(sentence: str | Cited) -> str:
    return sentence.words if isinstance(sentence, Cited) else sentence
