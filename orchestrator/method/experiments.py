"""Experiments: pure functions from the trials so far to the next trial or a verdict."""

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Trial
from orchestrator.ledger.figures import figure
from orchestrator.ledger.state import launch_changes
from orchestrator.method.bench import Bench, Next, Try
from orchestrator.method.bisection import bisect
from orchestrator.playbook.expressions import truth
from orchestrator.transcript.actions import RESTART, Call, Calls, Verdict


def advance(bench: Bench) -> Next:
    if (bench.baseline.result or {}).get("from_log"):
        return bench.verdict("skipped", "Not tested: the server has live traffic. Add --allow-live, or wait.")
    if bench.spec.design == "compare":
        return compare(bench, bench.spec.arms[0].changes)
    return {"sweep": sweep, "bisect": bisect, "observe": observe}[bench.spec.design](bench)


def compare(bench: Bench, changes: list[Call]) -> Next:
    """B against the baseline A. A gain is believed only after A and B have both been seen again."""
    if failure := bench.failure(changes):
        return bench.gave_up(failure)
    blocks = bench.blocks(changes)
    if not blocks:
        return Try(changes)
    a, b = bench.baseline, blocks[0]
    if bench.spec.report_only:
        speed = (b.result or {}).get("tok_s")
        words = f"{figure(speed)} tok/s" if speed else bench.story(b)
        return bench.verdict(None, f"Measured for comparison: {words}.", b)
    if why := bench.spoiled(blocks[-1]):
        return bench.verdict("ruled_out", f"Never a fix: {why}.")
    if all(call.tool == RESTART for call in changes) and not launch_changes(changes):
        return _restart_alone(bench, b)
    if bench.goal.traits.kind == "yes_no":
        return _started(bench, b)
    effect = bench.judge.effect(bench.reading(a), bench.reading(b))
    if effect != "gain":
        return _no_clear_gain(bench, b, unclear=effect == "unclear")
    if len(blocks) == 1 and bench.in_force(changes) and (shortcut := _proved(bench, b)):
        return shortcut
    return _there_and_back(bench, changes, blocks)


def _restart_alone(bench: Bench, b: Trial) -> Verdict:
    story = bench.story(bench.baseline, b)
    if bench.healthy(b):
        words = f"{story} with nothing changed. The old process is gone, so this cannot be confirmed."
        return bench.verdict("inconclusive", words, b, cures=True)
    return bench.verdict("ruled_out", f"{story} after a restart with nothing changed.", b)


def _started(bench: Bench, b: Trial) -> Verdict:
    if not bench.healthy(b):
        return bench.verdict("ruled_out", "The server still gives no generation.", b)
    words = "With the remedy the server starts and generates on its own port"
    if bench.spec.gone_if is None:
        return bench.verdict("inconclusive", f"{words}, but no error named this cause.", b, keep="yes")
    return bench.confirmed(f"{words}.", b)


def _no_clear_gain(bench: Bench, b: Trial, unclear: bool) -> Calls | Verdict:
    story = bench.story(bench.baseline, b)
    words = f"{story}: {'too small a gain to confirm' if unclear else 'no gain beyond noise'}."
    if bench.spec.gone_if is not None and bench.in_force(bench.running.wanted):
        if isinstance(lifted := _limit_lifted(bench, b), Calls):
            return lifted
        if lifted is False:
            return bench.verdict("inconclusive", f"{words} The change did not lift the proved limit.", b)
        words += " Another fault may mask it."
        return bench.verdict("inconclusive", words, b, keep="for_now")
    return bench.verdict("inconclusive" if unclear else "ruled_out", words, b)


def _proved(bench: Bench, b: Trial) -> Calls | Verdict | None:
    """A proved limit that is now gone, with a plain gain, needs no way back and forth."""
    a = bench.baseline
    plain = bench.judge.is_plain(bench.reading(a), bench.reading(b))
    disturbed = any((trial.result or {}).get("disturbed") for trial in (a, b))
    if bench.spec.gone_if is None or bench.rules.strict or disturbed or not plain:
        return None
    if (lifted := _limit_lifted(bench, b)) is not True:
        return lifted or None
    return bench.confirmed(
        f"{bench.story(a, b)} once the limit was gone. Not reverted to check, since a probe proved it.", b
    )


def _limit_lifted(bench: Bench, b: Trial) -> Calls | bool | None:
    """Or the probes that must run before it can be said."""
    state, names = bench.state, facts.scope(bench.state, b)
    probes = facts.missing(state, bench.goal.facts, b.config, names)
    return probes or truth(bench.spec.gone_if, names | {"before": facts.scope(state, bench.baseline)})


def _there_and_back(bench: Bench, changes: list[Call], b: list[Trial]) -> Next:
    if failure := bench.failure([]):
        return bench.gave_up(failure)
    if not bench.blocks([]):
        return Try([])
    a = [bench.baseline, bench.blocks([])[0]]
    story = bench.story(a[0], b[0], a[1])
    again = bench.judge.effect(bench.reading(a[1]), bench.reading(b[0]))
    if again == "none" or (bench.healthy(a[1]) and not bench.healthy(a[0])):
        return bench.verdict("ruled_out", f"{story} once put back: the restart did it, not the change.", b[0])
    if again == "unclear":
        return bench.verdict("inconclusive", f"{story} once put back: too close to call.", b[0])
    if len(b) < 2:
        return Try(changes)
    story = f"{bench.story(a[0], b[0], a[1], b[1])} (as found, changed, put back, changed again)"
    if not bench.judge.beats(bench.readings(a), bench.readings(b)):
        return bench.verdict("inconclusive", f"{story}: the gain is within the noise.", b[1])
    return bench.confirmed(f"{story}.", b[1])


def sweep(bench: Bench) -> Next:
    """One block for each setting, and then the best one is compared like any other change."""
    tried = []
    for arm in bench.spec.arms:
        blocks, failure = bench.blocks(arm.changes), bench.failure(arm.changes)
        if not blocks and not failure:
            return Try(arm.changes)
        tried.append((arm, blocks[0] if blocks else None))
        if blocks and bench.spec.first_healthy and bench.healthy(blocks[0]) and not bench.spoiled(blocks[0]):
            break
    baseline = bench.reading(bench.baseline)
    measured = [(arm, block) for arm, block in tried if block]
    usable = [(arm, block) for arm, block in measured if not bench.spoiled(block)] or measured
    best = bench.spec.arms[0]
    if usable:
        best, _ = max(usable, key=lambda pair: bench.judge.gain(baseline, bench.reading(pair[1])))
    step = compare(bench, best.changes)
    if isinstance(step, Verdict) and usable:
        if step.status == "ruled_out" and (failed := [arm.label for arm, block in tried if block is None]):
            step.status = "inconclusive"
            step.reason += f" No figure was had for {', '.join(failed)}, so that is not cleared."
        step.table = [("as found", baseline.value), *((a.label, bench.state.value(b)) for a, b in tried)]
        step.reason = f"{'With' if len(tried) == 1 else f'Best of {len(tried)}:'} {best.label}. {step.reason}"
    return step


def observe(bench: Bench) -> Next:
    """Change the server only to look at it. Nothing is measured there, so its speed is never judged."""
    state, changes = bench.state, bench.spec.arms[0].changes
    if failure := bench.failure(changes):
        return bench.gave_up(failure)
    if probes := facts.missing(state, bench.spec.facts, state.config(), facts.scope(state)):
        return Try(changes, instead=probes)
    return bench.verdict(None, "Observed.")
