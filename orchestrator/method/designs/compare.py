"""Compares the server with a change (B) and without it (A). A gain is believed once a restart is not why."""

from typing import Any

from orchestrator.ledger.entries import Trial
from orchestrator.ledger.state import launch_changes
from orchestrator.method.designs import check
from orchestrator.method.designs.start import judge_start
from orchestrator.method.evidence import Evidence, Next, Try
from orchestrator.transcript.actions import RESTART, Call, Calls, Verdict

MOST_STARTS = 4  # on each side


def compare(evidence: Evidence, changes: list[Call]) -> Next:
    if failure := evidence.failure(changes):
        return evidence.gave_up(failure)
    is_restart_alone = all(call.tool == RESTART for call in changes) and not launch_changes(changes)
    if evidence.case.is_check and not evidence.spec.report_only:
        if not is_restart_alone:
            return check.compare(evidence, changes)
        if isinstance(step := check.symptom_with(evidence, changes), Try):
            return check.cannot_be_judged(evidence) or step
    if not (blocks := evidence.blocks(changes)):
        return Try(changes)

    a, b = evidence.baseline, blocks[0]
    if evidence.spec.report_only:
        return evidence.verdict(None, f"Measured for comparison. {evidence.story(b)}.", b)
    if why := evidence.spoiled(blocks[-1]):
        return evidence.verdict("ruled_out", f"Never a fix: {why}.")
    if is_restart_alone:
        return restart_alone(evidence, b)
    if evidence.case.is_start:
        return judge_start(evidence, b)

    effect = evidence.judge.effect(evidence.reading(a), evidence.reading(b))
    if effect != "gain":
        return _no_clear_gain(evidence, b, unclear=effect == "unclear")
    if len(blocks) == 1 and evidence.in_force(changes) and (shortcut := _proved(evidence, b)):
        return shortcut
    return confirm(evidence, changes)


def restart_alone(evidence: Evidence, block: Trial) -> Verdict:
    story = evidence.story(evidence.baseline, block)
    if evidence.healthy(block):
        words = f"{story} with nothing changed. The old process is gone, so this cannot be confirmed."
        return evidence.verdict("inconclusive", words, block, cures=True)
    return evidence.verdict("ruled_out", f"{story} after a restart with nothing changed.", block)


def _no_clear_gain(evidence: Evidence, b: Trial, unclear: bool) -> Calls | Verdict:
    finding = "too small a gain to confirm" if unclear else "no gain beyond noise"
    words = f"{evidence.story(evidence.baseline, b)}: {finding}."
    is_proved = evidence.spec.gone_if is not None and evidence.in_force(evidence.running.wanted)
    if not is_proved:
        return evidence.verdict("inconclusive", words, b) if unclear else evidence.ruled_out(words, b)
    lifted = evidence.limit_lifted(b)
    if isinstance(lifted, Calls):
        return lifted
    if lifted is False:
        return evidence.verdict("inconclusive", f"{words} The change did not lift the proved limit.", b)
    return evidence.verdict("inconclusive", f"{words} Another fault may mask it.", b, keep="for_now")


def _proved(evidence: Evidence, b: Trial) -> Calls | Verdict | None:
    """A proved limit that is now gone, with a plain gain, needs no way back and forth."""
    if evidence.spec.gone_if is None or evidence.rules.strict or not _is_plain(evidence, b):
        return None
    lifted = evidence.limit_lifted(b)
    if lifted is not True:
        return lifted or None
    story = evidence.story(evidence.baseline, b)
    return evidence.confirmed(
        f"{story} once the fault was gone. A probe had proved it, so it was not put back to check.", b
    )


def _is_plain(evidence: Evidence, b: Trial) -> bool:
    a = evidence.baseline
    disturbed = any((trial.result or {}).get("disturbed") for trial in (a, b))
    return not disturbed and evidence.judge.is_plain(evidence.reading(a), evidence.reading(b))


def confirm(evidence: Evidence, changes: list[Call], lead: str = "", **more: Any) -> Next:
    """B has shown a gain. Unless the measure has no noise, A and B are each measured on further starts."""
    if failure := evidence.failure([]) or evidence.failure(changes):
        return evidence.gave_up(failure)
    b = evidence.blocks(changes)
    story = lead + evidence.story(evidence.baseline, b[0])
    has_no_noise = evidence.exact_control() is not None and _is_plain(evidence, b[0])
    will_do_if_quick = evidence.is_quick and (evidence.healthy(b[0]) or _is_plain(evidence, b[0]))
    if not (has_no_noise or will_do_if_quick):
        return _there_and_back(evidence, changes, lead, more)
    if not evidence.in_force(changes):
        return Try(changes)
    if has_no_noise:
        words = f"{story}. Without the change, a fresh start gives the same as before."
        return evidence.confirmed(words, b[-1], **more)
    return evidence.kept_unproved(f"{story}.", b[-1], **more)


def _there_and_back(evidence: Evidence, changes: list[Call], lead: str, more: dict[str, Any]) -> Next:
    judge = evidence.judge
    a, b = [evidence.baseline, *evidence.blocks([])], evidence.blocks(changes)
    if len(a) < 2:
        return Try([])
    story = f"{lead}{evidence.story(a[0], b[0], a[1])} once put back"
    effect = judge.effect(evidence.reading(a[1]), evidence.reading(b[0]))
    is_healthy_without = evidence.healthy(a[1]) and not evidence.healthy(a[0])
    if effect == "none" or is_healthy_without:
        return evidence.verdict(
            "ruled_out", f"{story}. So the gain comes from restarting, not from the change.", b[0]
        )
    if effect == "unclear":
        return evidence.verdict("inconclusive", f"{story}: too close to call.", b[0])
    if len(b) < len(a):
        return Try(changes)

    in_turn = [block for pair in zip(a, b, strict=False) for block in pair]
    story = f"{lead}{evidence.story(*in_turn)} (without the change and with it, in turn)"
    readings = evidence.readings(a), evidence.readings(b)
    gains_on_average = judge.gains_on_average(*readings)
    is_better = judge.beats(*readings) or (gains_on_average and len(a) > 2)
    if is_better and judge.is_certain(*readings):
        return evidence.confirmed(f"{story}.", b[-1], **more)
    if gains_on_average and len(a) < MOST_STARTS:
        return Try([])
    return evidence.verdict("inconclusive", f"{story}: the gain is within the noise.", b[-1])
