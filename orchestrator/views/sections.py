"""What the closing report says, section by section."""

from itertools import groupby

from orchestrator.doctor.findings import Compared, Report
from orchestrator.transcript.actions import PASSED
from orchestrator.views import checkup, comparison, host_sections, patches
from orchestrator.views.copies import how_many
from orchestrator.views.figures import metric_name
from orchestrator.views.headlines import headline, verdict_of_case
from orchestrator.views.measures import value_words
from orchestrator.views.narration import LAB_NOTICE
from orchestrator.views.parts import Cited, Code, Part, Section
from orchestrator.views.server_state import status_words
from orchestrator.views.summary import CaseSummary, HypothesisSummary, Summary
from orchestrator.views.text import count, duration

RULED_OUT_THEN = "Ruled out, but only with a change that has since been put back"
GONE_ALONG = "Gone too, and not tested alone"
GROUPS = (GONE_ALONG, "Leads", "Ruled out", RULED_OUT_THEN, "Not settled", "Not tested")


def sections(summary: Summary, listed: list[HypothesisSummary] | None = None) -> list[Section]:
    """The last case comes first, since the run was about that in the end. `listed` picks among its rest."""
    last = len(summary.cases) - 1
    found = [_opening(summary), *_causes(summary, last), *host_sections.fix_sections(summary)]
    found += _listings(summary, not_causes(summary) if listed is None else listed)
    for number, case in enumerate(summary.cases[:last]):
        if case.outcome is not None:
            title = f"Earlier, {case_name(case)}: {verdict_of_case(summary, case, number)}"
            found.append(Section("earlier", title, _measured(case, False)))
            found += _causes(summary, number)
    if summary.checkup:
        found += _checkup(summary.checkup)
    found += [host_sections.still_changed(summary), host_sections.undo_section(summary)]
    return [section for section in found if any(section.parts)]


def after_undo(summary: Summary) -> list[Section]:
    """The findings and their fix are left out, since they would read as steps still to take."""
    return [
        Section("opening", headline(summary), server_parts(summary)),
        host_sections.still_changed(summary),
    ]


def case_name(case: CaseSummary) -> str:
    return case.title or metric_name(case.metric or "")


def _opening(summary: Summary) -> Section:
    parts = server_parts(summary)
    if summary.lab:
        parts.append(LAB_NOTICE)
    if summary.words:
        parts.append(closing_words(summary))
    parts += _measured(summary, bool(summary.left_changed), cost(summary))
    return Section("opening", headline(summary), parts)


def server_parts(summary: Summary) -> list[Part]:
    if (server := summary.server) is None:
        return []
    is_in_headline = server.state in ("down", "not_answering")
    parts: list[Part] = [server.detail if is_in_headline else status_words(server)]
    if server.state == "down" and server.was_up and server.command:
        parts.append(Code(server.command, "sh", "It was up earlier in this run, as", to_paste=True))
    return parts


def closing_words(summary: Summary) -> str:
    return f"Closing words: {summary.words}" if summary.quoted else summary.words


def cost(summary: Summary) -> str:
    tokens = f", {summary.tokens:,} model tokens" if summary.tokens else ""
    beside = (
        f", and {how_many(summary.copies)} in {count(summary.rounds, 'round')}," if summary.rounds else ""
    )
    return f"{count(summary.restarts, 'restart')}{beside} in {duration(summary.seconds)}{tokens}"


def before_and_after(case: CaseSummary, has_changed: bool) -> dict[str, list[float | None]]:
    """By metric: its figure as found and, if anything has moved, as left."""
    pairs = {**case.behind_the_check, case.metric or "": [case.before, case.after]}
    if case.metric == PASSED and case.before == case.after and not case.before:
        del pairs[PASSED]  # a note says how it fails
    pairs.setdefault("tok_s", [case.before_tok_s, case.after_tok_s])
    has_moved = case.before != case.after or has_changed
    return {name: pair if has_moved else pair[:1] for name, pair in pairs.items() if pair[0] is not None}


def figure_words(case: CaseSummary, metric: str, value: float | None) -> str:
    words = (
        f"{value:g}" if metric in case.behind_the_check and value is not None else value_words(metric, value)
    )
    lacks_unit = metric == case.metric and value is not None and not words.endswith(f" {case.unit}")
    return f"{words} {case.unit}" if lacks_unit and case.unit not in ("", metric_name(metric)) else words


def _measured(case: CaseSummary, has_changed: bool, *more: str) -> list[Part]:
    figures = [
        f"{metric_name(metric)}: {' → '.join(figure_words(case, metric, value) for value in values)}"
        for metric, values in before_and_after(case, has_changed).items()
    ]
    return [[*figures, *note_lines(case), *more], *note_tables(case)]


def note_lines(case: CaseSummary) -> list[str]:
    return [note for note in (workload(case), *case.notes) if note and "\n" not in note]


def workload(case: CaseSummary) -> str:
    return f"workload: {case.workload}" if case.workload else ""


def note_tables(case: CaseSummary) -> list[Code]:
    blocks = (note.partition("\n") for note in case.notes if "\n" in note)
    return [Code(block, "text", heading.rstrip(":"), is_detail=True) for heading, _, block in blocks]


def _checkup(found: Report) -> list[Section]:
    listed = []
    for each in found.findings:
        section = Section(
            "checkup",
            f"{each.severity.capitalize()}: {each.id}",
            [each.claim, Cited(each.evidence, each.events)],
        )
        if each.remedy:
            section.parts.append(f"Remedy: {each.remedy}")
        if each.playbook:
            section.parts.append(Code(each.next, "sh", "To go on", to_paste=True))
        listed.append(section)
    return [
        *listed,
        *_beside_the_reference(found.compared),
        Section("checkup", "Fine", [", ".join(found.fine)]),
        Section("checkup", "Figures", [", ".join(checkup.figure_words(found))]),
        Section("checkup", "Not checked", [[f"{each.what}: {each.why}" for each in found.not_checked]]),
    ]


def _beside_the_reference(compared: Compared | None) -> list[Section]:
    if compared is None or not comparison.is_worth_showing(compared):
        return []
    parts: list[Part] = [*comparison.how_far(compared)]
    for title, members in comparison.by_group(compared):
        parts += [f"{title} (this server against the reference):", members]
    return [
        Section(
            "checkup",
            f"Against {compared.reference}",
            [*parts, *filter(None, [comparison.sampled(compared)])],
        )
    ]


def is_named_as_cause(each: HypothesisSummary) -> bool:
    return each.cause or each.unproved


def cause_title(each: HypothesisSummary) -> str:
    if each.status == "confirmed":
        return "Cause (confirmed)"
    if each.unproved:
        return "Likely cause (not proved)"
    return "Best guess (nothing else remains)" if each.guess else "Cause (proved by a probe, not by a trial)"


def _causes(summary: Summary, case: int) -> list[Section]:
    return [_cause(summary, each) for each in summary.hypotheses_of(case) if is_named_as_cause(each)]


def _cause(summary: Summary, each: HypothesisSummary) -> Section:
    parts: list[Part] = [each.claim]
    if each.culprit:
        parts.append(f"Culprit: {each.culprit}")
    evidence, blocks = _whole(f"Evidence: {each.reason}", each.evidence)
    parts += [evidence, *blocks, *_trials(summary, each)]
    if each.untested and each.untested not in each.reason:
        untested, blocks = _whole(each.untested, [])
        parts += [untested, *blocks]
    if each.culprit and each.diff:
        parts.append(Code(patches.relative(each.diff, []).text, "diff", "The culprit's diff", is_detail=True))
    if each.remedy:
        lines = each.remedy.partition("\n")[2]
        parts += [
            remedy(each),
            *([Code(lines, "diff" if lines.startswith("@@") else "text")] if lines else []),
        ]
    return Section("cause", f"{cause_title(each)}: {each.id}", parts, about=each)


def remedy(each: HypothesisSummary) -> str:
    return "Remedy: " + each.remedy.partition("\n")[0]


def _trials(summary: Summary, each: HypothesisSummary) -> list[Part]:
    return [trials for trials in summary.trials if (trials.case, trials.hypothesis) == (each.case, each.id)]


def _whole(words: str, events: list[int]) -> tuple[Cited, list[Code]]:
    """A refusal may bring a diff for the user's own file, which must keep its lines."""
    first, _, rest = words.partition("\n")
    blocks = [Code(rest.strip("\n"), "text", to_paste=True)] if rest.strip() else []
    return Cited(first, events), blocks


def group_of(each: HypothesisSummary) -> str:
    if each.gone_along:
        return GONE_ALONG
    if each.status == "ruled_out":
        return RULED_OUT_THEN if each.since_put_back else "Ruled out"
    if each.status == "suspected" and each.untested:
        return "Leads"
    return "Not tested" if each.status in ("open", "skipped") or each.untested else "Not settled"


def why(each: HypothesisSummary) -> str:
    """To stand under the title of its group."""
    words = each.untested or each.own_reason or "The run ended before its turn."
    if each.untested and each.status == "suspected":
        words = " ".join(filter(None, [each.reason, each.remedy and f"To try: {each.remedy}", words]))
    return f"{words} Cleared: {'; '.join(each.cleared)}." if each.cleared else words


def not_causes(summary: Summary) -> list[HypothesisSummary]:
    return [each for each in summary.hypotheses_of(len(summary.cases) - 1) if not is_named_as_cause(each)]


def _listings(summary: Summary, rest: list[HypothesisSummary]) -> list[Section]:
    return [_listing(summary, title, [each for each in rest if group_of(each) == title]) for title in GROUPS]


def _listing(summary: Summary, title: str, hypotheses: list[HypothesisSummary]) -> Section:
    """Those with the same reason share a line."""
    lines: list[Cited] = []
    blocks: list[Part] = []
    for reason, group in groupby(sorted(hypotheses, key=why), why):
        members = list(group)
        same_events = all(each.evidence == members[0].evidence for each in members)
        cited = members[0].evidence if same_events and members[0].status != "skipped" else []
        line, rest = _whole(f"{', '.join(each.id for each in members)}: {reason}", cited)
        lines.append(line)
        blocks += [block for block in rest if block not in blocks]
    blocks += [part for each in hypotheses for part in _trials(summary, each)]
    return Section("listing", title, [lines, *blocks])
