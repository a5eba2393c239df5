"""The real method and planner over a launch that exists only as a set of flags.

For what no real server can be made to do on demand: any pair of culprits, a check that fails one time in
three, and thousands of runs with a known amount of noise.
"""

import json
import random
from types import SimpleNamespace

from orchestrator.graph import nodes
from orchestrator.graph.recorded import OfflineJournal
from orchestrator.planners import dispatch
from orchestrator.transcript import events as e
from orchestrator.views.summary import summarize
from orchestrator_tools.contract import Preview, ServerStatus, Verification
from orchestrator_tools.copies.room import Room
from orchestrator_tools.search.suspects import ADDED, DEFAULTS, LAUNCH

FLAGS = [f"--{letter}" for letter in "abcdefghijkl"]
FEATURES = ["cuda_graphs", "prefix_cache"]

CHECK = "name: s\nsearch: true\nsymptom: {measure: {tool: server_inspect}, healthy_if: running}\n"
REQUEST = (
    "name: s\nsearch: true\nsymptom: {measure: {tool: server_request, path: /completion, body: {prompt: a}}, "
    "healthy_if: passed}\n"
)
COMMAND = "name: s\nsearch: true\nsymptom: {measure: {tool: command_check, command: c}, healthy_if: passed}\n"
BY_FIGURE = COMMAND
TIMED = CHECK.replace("running", "seconds < 1")
SPEED = (
    "name: s\nsearch: true\nsymptom: {measure: {tool: benchmark}, metric: tok_s, healthy_if: tok_s >= %s}\n"
)
START = (
    "name: s\nsearch: true\nsymptom: {measure: {tool: start_check}, metric: started, healthy_if: started}\n"
)


def in_order(playbook, flags=FLAGS):
    """The same symptom, with a bisection of the flags in place of the search."""
    changes = [{"tool": "server_restart", "unset": "{{ removed }}"}]
    plan = {"over": flags, "label": "{{ item }}", "changes": changes}
    plan["fix"] = [{"tool": "server_restart", "unset": ["{{ item }}"]}]
    hypothesis = {"id": "one-of-them", "claim": "c", "experiment": {"bisect": plan}}
    return playbook.replace("search: true", f"hypotheses: {json.dumps([hypothesis])}")


class Simulated:
    """`measure(on, start)` gives a result from the flags and features that are on, and the start's number.

    `error(on)` gives the error with which such a launch fails to start, if it does.
    `additions` are the flags that the engine's help offers. One that has been added counts as on.
    """

    def __init__(self, measure, error=lambda on: None, approves=True, additions=(), room=16):
        self.additions, self.room, self.copies, self.copy_starts = additions, room, {}, 0
        self.measure, self.error, self.approves = measure, error, approves
        self.on, self.starts, self.before = {*FLAGS, *FEATURES}, 0, {}
        self.found_down = error(self.on) is not None
        self.questions, self.launches = [], []

    def probe(self, lane, calls):
        return [e.Probed(call=call, result=self._result(call)) for call in calls]

    def _result(self, call):
        on, start = self.copies[call.server] if call.server != "subject" else (self.on, self.starts)
        if call.tool == "copy_room":
            return Room(fits=min(self.room, call.args["most"]), lacking="Too little memory.").model_dump()
        if call.tool == "start_check":
            return {"started": self.error(self.on) is None, "failure": self.error(self.on)}
        if call.tool == "server_additions":
            items = [_suspect(flag, "feature-bug", ADDED, {"set": {flag: True}}) for flag in self.additions]
            return {"items": items, "kept": []}
        if call.tool != "server_suspects":
            return self.measure(on, start)
        items = [
            _suspect(flag, "launch-setting", LAUNCH, {"unset": [flag]}) | {"flags": [flag]} for flag in FLAGS
        ]
        items += [
            _suspect(name, "feature-bug", DEFAULTS, {"settings": {name: False}}) | {"settings": [name]}
            for name in FEATURES
        ]
        items = [item for item in items if item["label"] in on]
        return {"items": items, "kept": [], "may_add": bool(self.additions)}

    def prepare(self, lane, change, call):
        is_down = self.found_down and (not self.starts or self.error(self.on) is not None)
        preview = Preview(summary=call.key, was_stopped=is_down, settings=list(call.args.get("settings", {})))
        return e.Prepared(change=change, call=call, preview=preview)

    def approve(self, lane, change):
        return e.Approval(change=change.id, granted=True, reason="")

    def permit(self, lane, question):
        self.questions.append(question.preview)
        return e.Permission(
            about=question.about, preview=question.preview, granted=self.approves, reason="no"
        )

    def stage(self, lane, change):
        self.before[change.id] = self.on

    def apply(self, lane, change):
        self._start(self._launch(change.call.args))
        return e.Applied(change=change.id)

    def _launch(self, args):
        base = self.before.get(args.get("base"), self.on)
        return base - {*args.get("unset", []), *args.get("settings", {})} | set(args.get("set", {}))

    def start_copies(self, lane, starts):
        return list(map(self._start_copy, starts))

    def _start_copy(self, start):
        on, self.copy_starts = self._launch(start.calls[-1].args), self.copy_starts + 1
        self.copies[start.server], error = (on, -self.copy_starts), self.error(on)
        check = Verification(ok=error is None, detail=error or "up", result={"failure": error})
        return e.Copied(start=start, previews=[Preview(summary=start.calls[-1].key)], check=check)

    def end_copies(self, lane):
        self.copies = {}

    def _start(self, on):
        self.on, self.starts = on, self.starts + 1
        self.launches.append(on)

    def verify(self, lane, change):
        error = self.error(self.on)
        check = Verification(ok=error is None, detail=error or "up", result={"failure": error})
        return e.Verified(change=change.id, check=check)

    def undo(self, lane, change):
        self._start(self.before[change.id])

    def verify_undo(self, lane, change):
        return Verification(ok=True, detail="as before")

    def look(self, lane):
        return e.Looked(server=ServerStatus(state="down" if self.error(self.on) else "up"))

    def release(self, lane):
        pass

    @property
    def gone(self):
        return {*FLAGS, *FEATURES} - self.on


def _suspect(label, kind, stage, args):
    return {"label": label, "kind": kind, "stage": stage, "claim": "c", "remedy": "r", "args": args}


def investigate(world, playbook, variables=None, **rules):
    """The graph's own nodes, called in turn. Without LangGraph between them a run takes milliseconds."""
    journal = OfflineJournal()
    given = {"playbook": playbook, "vars": variables or {}, "rules": e.Rules(**rules)}
    journal.append(e.Started(run="r", mode="run", consent="yes", **given))
    runtime = SimpleNamespace(context=nodes.Worker(e.MAIN, journal, world, dispatch.plan, print))
    turn, name = {}, "plan"
    while not journal.state.lanes[e.MAIN].ended:
        assert journal.state.seq < 20_000, "it does not end"
        command = getattr(nodes, name)(turn, runtime)
        turn |= (command and command.update) or {}
        name = command.goto if command else "verify" if name == "apply" else "plan"
    return summarize(journal.state)


def culprits(summary):
    return [each.culprit for each in summary.hypotheses if each.status == "confirmed"]


def noisy_speed(seed, start_spread, level=lambda on: 100):
    """Eight requests with 5% noise each, on a start that has a pace of its own."""
    chance, paces = random.Random(seed), {}

    def measure(on, start):
        pace = paces.setdefault(start, chance.lognormvariate(0, start_spread))
        samples = [level(on) * pace * chance.lognormvariate(0, 0.05) for _ in range(8)]
        return {"tok_s": sum(samples) / len(samples), "samples": {"tok_s": samples}}

    return measure


def flaky_check(seed, share_failing):
    chance = random.Random(seed)
    return lambda on, start: outcome_of(chance.random() >= share_failing(on))


def outcome_of(passed):
    """A result that suits CHECK, REQUEST and COMMAND."""
    return {"running": passed, "passed": passed}


def every_fall_of_the_coin(playbook, flags=FLAGS, **rules):
    """Each run that a check can lead to if every start passes or fails by luck, with what each start did.

    The first start fails, or there would be nothing to search for.
    """
    waiting = [[False]]
    while waiting:
        starts, tossed = waiting.pop(), {}

        def measure(on, start, starts=starts, tossed=tossed):
            toss = tossed.setdefault(start, len(tossed))
            if toss == len(starts):
                waiting.append([*starts, True])
                starts.append(False)
            return outcome_of(starts[toss]) | {"settled": True}  # one run tells all of such a start

        world = Simulated(measure)
        world.on -= set(FLAGS) - set(flags)
        yield investigate(world, playbook, **rules), starts


def worst_share_of_false_causes(runs):
    """Of all runs, with the coin that is worst for us. It is exact, where a sample is not."""
    false = [starts for summary, starts in runs if summary.outcome == "fixed"]
    biases = [percent / 100 for percent in range(1, 100)]
    return max(sum(p ** sum(starts) * (1 - p) ** starts.count(False) for starts in false) for p in biases)
