"""The real graph and playbook planner over a server that exists only as a function.

For what no real server can be made to do on demand: any pattern of figures, and failures at will.
"""

from orchestrator.graph.journal import Journal
from orchestrator.graph.runner import Runner
from orchestrator.planners import dispatch
from orchestrator.playbook import loader
from orchestrator.transcript import events as e
from orchestrator.transcript.redaction import Redactor
from orchestrator.views.summary import summarize
from orchestrator_tools.contract import Preview, ServerStatus, Verification

HEAD = """
name: paper
vars: {max_slowdown: 0.1}
symptom:
  measure: {tool: benchmark}
  metric: accept_length
  healthy_if: accept_length >= 2
  keep_if: tok_s >= before.tok_s * (1 - max_slowdown)
facts:
  server: {tool: server_inspect}
hypotheses:
"""


class PaperWorld:
    """`measure(flags, starts)` gives an accept length or a whole result; None means it does not start."""

    def __init__(self, measure, approves=True):
        self.measure, self.approves = measure, approves
        self.flags, self.starts, self.before, self.launches = {}, 0, {}, []

    def probe(self, lane, calls):
        return [e.Probed(call=call, result=self._result(call)) for call in calls]

    def _result(self, call):
        if call.tool == "server_suspects":
            return {"items": [], "kept": []}
        if call.tool != "benchmark":
            return {"engine": "sglang", "requested": dict(self.flags)}
        result = self.measure(self.flags, self.starts)
        return {"tok_s": 100} | (result if isinstance(result, dict) else {"accept_length": result})

    def prepare(self, lane, change, call):
        undoable = call.tool != "ssh_exec" or "undo" in call.args
        preview = Preview(summary=call.key, undoable=undoable, read_at_start=call.tool == "file_edit")
        return e.Prepared(change=change, call=call, preview=preview)

    def approve(self, lane, change):
        return e.Approval(change=change.id, granted=self.approves, reason="declined")

    def permit(self, lane, question):
        return e.Permission(
            about=question.about, preview=question.preview, granted=self.approves, reason="declined"
        )

    def look(self, lane):
        is_up = self.measure(self.flags, self.starts) is not None
        return e.Looked(server=ServerStatus(state="up" if is_up else "down"))

    def stage(self, lane, change):
        self.before[change.id] = self.flags

    def apply(self, lane, change):
        base = self.before.get(change.call.args.get("base"), self.flags)
        if change.is_restart:
            self._start(base | change.call.args.get("set", {}))
        return e.Applied(change=change.id)

    def _start(self, flags):
        self.flags, self.starts = flags, self.starts + 1
        self.launches.append(" ".join(flags))

    def verify(self, lane, change):
        return e.Verified(change=change.id, check=self.verify_undo(lane, change))

    def undo(self, lane, change):
        if change.is_restart:
            self._start(self.before[change.id])

    def verify_undo(self, lane, change):
        up = self.measure(self.flags, self.starts) is not None
        return Verification(ok=up, detail="up" if up else "it died", result={"command": " ".join(self.flags)})

    def release(self, lane):
        pass


def hypothesis(flag, **keys):
    more = "".join(f"    {key}: {value}\n" for key, value in keys.items())
    experiment = f"[{{tool: server_restart, set: {{{flag}: 1}}}}]"
    return f"  - id: {flag}\n    claim: c\n    experiment: {experiment}\n{more}"


def proved(flag):
    return hypothesis(flag, proves_if=f"\"'{flag}' not in server.requested\"")


def run(world, *hypotheses, **rules):
    text = HEAD + "".join(hypotheses)
    return run_playbook(world, text, loader.bind(loader.parse(text), {}), **rules)


def run_playbook(world, text, variables, **rules):
    journal = Journal(None, Redactor())
    journal.append(
        e.Started(run="r", mode="run", consent="yes", playbook=text, vars=variables, rules=e.Rules(**rules))
    )
    runner = Runner(journal, world, dispatch.plan)
    runner.drive()
    assert runner.errors == []
    summary = summarize(journal.state)
    return summary, {each.id: each.status for each in summary.hypotheses}
