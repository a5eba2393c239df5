"""Chooses the root error among the findings of one start."""

import re
from dataclasses import dataclass
from functools import cached_property

from orchestrator_tools.logs import naming, shapes
from orchestrator_tools.logs.findings import Finding, Start
from orchestrator_tools.logs.lines import Line

NEARBY_LINES = 15
SIGNS_OF_LIFE = 3  # a failed request's own stream can still log one or two
MOST_WEIGHED = 150  # from each end of a start that is full of errors
_ONLY_INTRODUCES = re.compile(r":$|(?i:see|details) below")
_QUOTES_AN_ERROR = shapes.any_of(shapes.NAMES_EXCEPTION.pattern, r"(?i:\b(?:error|reason|caused by)\b.*: \S)")


@dataclass(eq=False)
class Candidate:
    finding: Finding
    start: Start

    @cached_property
    def named(self) -> naming.Named | None:
        return naming.name(self.deepest_cause.text.strip()) if self.deepest_cause else self._named_by_its_top

    @cached_property
    def deepest_cause(self) -> Line | None:
        """An error that a long message quotes, if that says more than the message's beginning."""
        top_is_sure = self._named_by_its_top is not None and not self._named_by_its_top.kind.vague
        only_introduces = bool(_ONLY_INTRODUCES.search(self.finding.message))
        if top_is_sure and not only_introduces:
            return None
        quoted = [
            (line, named)
            for line in self.finding.further_down
            if _QUOTES_AN_ERROR.search(line.text) and not shapes.HARMLESS.search(line.text.strip())
            if (named := naming.name(line.text.strip()))
        ]
        sure = [line for line, named in quoted if not named.kind.vague]
        if sure:
            return sure[0]
        return quoted[0][0] if quoted and only_introduces and not top_is_sure else None

    @cached_property
    def _named_by_its_top(self) -> naming.Named | None:
        finding = self.finding
        said_nothing = finding.message.rstrip(":") == "AssertionError"
        source = finding.traceback.text[-3:] if said_nothing else []
        return naming.name(finding.message, "\n".join([*finding.details, *source]), finding.traceback.frames)

    @property
    def is_sure(self) -> bool:
        return bool(self.named and not self.named.kind.vague)

    @cached_property
    def is_consequence(self) -> bool:
        finding = self.finding
        if finding.form == "exit" and finding.in_shutdown:
            return True
        return bool(shapes.CONSEQUENCE.search(finding.message) or shapes.HEADER.search(finding.message))

    @cached_property
    def ended_process(self) -> bool:
        finding = self.finding
        if finding.form != "exception":
            return finding.form != "logged"
        for link in self.chain:
            if shapes.ANNOUNCES_DEATH.search(link.traceback.announcement or ""):
                return True
            if any(shapes.OUTERMOST_FRAME.search(frame["path"]) for frame in link.traceback.frames[:2]):
                return True
            if link.traceback.header and [f["function"] for f in link.traceback.frames[:1]] == ["<module>"]:
                return True
        return False

    @cached_property
    def chain(self) -> list[Finding]:
        """The exceptions that were raised from one another, the earliest first."""
        chain = [self.finding]
        while chain[0].raised_after:
            chain.insert(0, chain[0].raised_after)
        if self.finding.form != "exception":
            return chain
        later = self.start.findings.index(self.finding) + 1
        for finding in self.start.findings[later : later + MOST_WEIGHED]:
            if finding.raised_after is chain[-1]:
                chain.append(finding)
        return chain

    @property
    def is_tolerated(self) -> bool:
        """The engine expected it: an optional package that is not there, or a clean stop's noise."""
        finding = self.finding
        if finding.form == "exception" and finding.line.level in ("warning", "info"):
            return True
        announcement = self.chain[0].traceback.announcement or ""
        may_be_expected = finding.line.level != "error" or "import" in announcement
        if may_be_expected and shapes.ANNOUNCES_SURVIVAL.search(announcement) and not self.ended_process:
            return True
        if self.served_after and shapes.STALLED.search(finding.message):
            return True
        if self.was_survived and shapes.REFUSED_REQUEST.search(finding.message):
            return True
        refused = self.named is not None and self.named.kind.cause == "request-too-long"
        if self.start.ready and (refused or shapes.CLIENTS_DOING.search(finding.message)):
            return not self.ended_process or finding.message.startswith("KeyboardInterrupt")
        return self.start.asked_to_stop and finding.in_shutdown and self.is_consequence

    @property
    def is_stray(self) -> bool:
        """A library printed it with no traceback, and the engine went on as usual."""
        went_on = self.start.routine_lines - self.finding.routine_lines_before >= SIGNS_OF_LIFE
        return went_on and not self.finding.traceback.frames

    @property
    def served_after(self) -> int:
        return self.start.served - self.finding.served_before

    @property
    def was_survived(self) -> bool:
        return self.served_after >= SIGNS_OF_LIFE and not self.ended_process


def candidates(start: Start) -> list[Candidate]:
    findings = start.findings
    if len(findings) > 2 * MOST_WEIGHED:
        deaths = [finding for finding in findings[MOST_WEIGHED:-MOST_WEIGHED] if _tells_of_death(finding)]
        findings = [*findings[:MOST_WEIGHED], *deaths[:MOST_WEIGHED], *findings[-MOST_WEIGHED:]]
    return [each for finding in findings if not (each := Candidate(finding, start)).is_tolerated]


def _tells_of_death(finding: Finding) -> bool:
    return finding.form == "native" or bool(
        shapes.ANNOUNCES_DEATH.search(finding.traceback.announcement or "")
    )


def root_of(found: list[Candidate]) -> Candidate | None:
    """The earliest error that was not overcome. A request's error counts if the server answered 5xx."""
    if not found:
        return None
    standing = [each for each in found if not each.was_survived]
    if any(each.ended_process for each in standing):
        standing = [each for each in standing if each.ended_process or not each.served_after]
    if not standing and found[0].start.server_errors:
        standing = found
    elif not standing and not found[0].start.ready:  # someone cut out this part of the log for its error
        standing = [each for each in found if each.finding.form == "exception" or each.is_sure]
    if not standing:
        return None
    root = min(standing, key=_weight)
    if root.finding.form == "exception":
        root = _clearest_of_chain(root, standing)
    elif root.finding.form == "logged" and not root.named and not root.is_consequence:
        root = _first_of_last_run([each for each in standing if _weight(each) == _weight(root)])
    return root if root.is_sure else _what_led_to(root, standing)


def last_resort(start: Start, *, has_consequence: bool) -> Candidate | None:
    """A line with no level and no error's shape counts if its kind is known, or if a start ends on it."""
    hints = [Candidate(finding, start) for finding in start.hints]
    if known := next((each for each in hints if each.is_sure and not each.is_tolerated), None):
        return known
    ends_the_log = hints and hints[-1].finding.line is start.last_line and not start.ready
    return hints[-1] if ends_the_log and not has_consequence and not hints[-1].is_tolerated else None


def _weight(candidate: Candidate) -> int:
    """The lightest wins, and of equals the earliest."""
    form = candidate.finding.form
    if candidate.is_consequence:
        if candidate.named and form != "exit":
            return 6
        return 7 if form in ("exception", "native") else 8
    if form in ("exception", "native"):
        top_is_cut = candidate.chain[0].traceback.announcement is None
        return 0 if candidate.ended_process or (top_is_cut and not candidate.is_stray) else 1
    if form == "logged":
        return 2 if candidate.named else 4
    return 3


def _clearest_of_chain(root: Candidate, standing: list[Candidate]) -> Candidate:
    """The first of a chain is its root, unless a later one was raised to say what the first means."""
    later = [each for each in standing if each.finding in root.chain and not each.is_consequence]
    for each in later[1:]:
        if root.is_sure:
            break
        if each.is_sure or _restates(each.finding.message, root.finding.message):
            root = each
    return root


def _restates(later: str, first: str) -> bool:
    said = first.partition(": ")[2]
    if not said:
        return ": " in later
    quoted = re.findall(r"'([^']{2,})'", said)
    wraps_it = said in later and said.strip("'") not in quoted
    return any(value in later for value in quoted) and not wraps_it and later != first


def _first_of_last_run(complaints: list[Candidate]) -> Candidate:
    """Each caller of a failed function complains in turn. Complaints further up were overcome."""
    first = complaints[-1]
    for each in reversed(complaints[:-1]):
        if first.finding.line.number - each.finding.line.number > 3:
            break
        first = each
    return first


def _what_led_to(root: Candidate, standing: list[Candidate]) -> Candidate:
    """A failed allocation, say, is logged just above the assertion or the signal that it leads to."""
    for each in standing:
        distance = root.finding.line.number - each.finding.line.number
        if each.finding.form != "logged" or each.is_consequence or not 0 < distance <= NEARBY_LINES:
            continue
        only_says_that_it_died = root.named is None or root.named.kind.cause in ("assertion", "segfault")
        if each.named and (each.is_sure or only_says_that_it_died):
            return each
        if root.finding.form == "exit" and distance <= 3:
            return each
    return root
