"""Plans the search among the user's other builds, and the way back to the last good one."""

from orchestrator.ledger.differences import fix_is_kept
from orchestrator.ledger.entries import Hypothesis
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator_tools.search.builds import Builds, server_builds

CLAIM = "An upgrade brought the symptom."


def _listing(state: State) -> a.Call | None:
    """A build that the user has not named is tried only on copies."""
    variables = state.goal.vars if state.goal else {}
    if named := variables.get(a.BUILDS):
        return a.Call(tool=server_builds.name, args={"builds": list(named)})
    earlier = (variables.get("earlier") or {}).get("build")
    if not (state.is_on_copies and (earlier or state.started.against)):
        return None
    return a.Call(tool=server_builds.name, args={"builds": [earlier] if earlier else [], "if_there": True})


def search(state: State) -> a.Action | None:
    """The next step towards it. None if there are no builds, or they have had their turn."""
    known, call = state.case.hypotheses.get(a.REGRESSION), _listing(state)
    if call is None or (known and known.tested):
        return None
    listed = state.case.facts.get(state.config(), {}).get(server_builds.name)
    if listed is None:
        return a.Calls(calls=[call], facts=[server_builds.name])
    if call.args.get("if_there") and not (listed.result or {}).get("older"):
        return None
    if known is None:
        return a.Update(findings=[_finding(listed.error.message if listed.error else None)])
    if listed.result is None:
        return None
    builds = Builds.model_validate(listed.result)
    arms = [_arm(build) for build in reversed(builds.older)]
    return a.Experiment(hypothesis=a.REGRESSION, design="builds", arms=arms, running_build=builds.running)


def _finding(problem: str | None) -> a.Finding:
    return a.Finding(
        id=a.REGRESSION, claim=CLAIM, tier=1, status="skipped" if problem else None, reason=problem
    )


def way_back(state: State) -> a.Experiment | None:
    """Once, if nothing has cured the symptom on the build that runs."""
    known = state.case.hypotheses.get(a.REGRESSION)
    if not (known and known.verdict and known.verdict.regression and _only_names_the_build(state, known)):
        return None
    if state.rules.restore or known.tested[-1].design != "builds":
        return None
    arms = [_arm(known.verdict.regression.last_good)]
    return a.Experiment(hypothesis=a.REGRESSION, design="way_back", arms=arms)


def _only_names_the_build(state: State, known: Hypothesis) -> bool:
    return known.fix_works and not (fix_is_kept(state, known) or (known.verdict and known.verdict.cures))


def _arm(build: str) -> a.Arm:
    return a.Arm(label=build, changes=[a.Call(tool=a.RESTART, args={"build": build})])
