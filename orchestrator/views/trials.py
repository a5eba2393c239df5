"""The trials of each sweep, bisection and search, in the order in which they were made."""

from collections import Counter
from dataclasses import dataclass

from orchestrator.ledger.case import Case
from orchestrator.ledger.entries import Trial
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views import builds
from orchestrator.views.figures import count, metric_name
from orchestrator.views.measures import value_words

DESIGNS = {"sweep": "Sweep", "bisect": "Bisection", "search": "Search", "builds": "Builds"}
MOST_NAMED = 2


@dataclass
class Row:
    seq: int
    label: str
    out: list[int]  # the suspects that were taken out, by their place in the list
    value: float | None
    shown: str
    mark: str = ""
    by_number: bool = False  # its label gives the suspects by their numbers


@dataclass
class Trials:
    design: str
    hypothesis: str
    case: int
    judged: int
    metric: str
    suspects: list[str]  # none in a sweep
    culprits: list[int]
    rows: list[Row]
    culprit_words: str  # unless the judge was sure, it is only a lead
    title: str = ""

    @property
    def as_text(self) -> str:
        table = [("trial", metric_name(self.metric), "", "")]
        table += [(row.label, row.shown, f"#{row.seq}", row.mark and f"← {row.mark}") for row in self.rows]
        widths = [max(len(cells[column]) for cells in table) for column in range(3)]
        lines = [
            f"{label:<{widths[0]}}  {shown:>{widths[1]}}  {seq:>{widths[2]}}  {mark}".rstrip()
            for label, shown, seq, mark in table
        ]
        if any(row.by_number for row in self.rows):
            lines += ["", "suspects"]
            for at, label in enumerate(self.suspects):
                lines.append(
                    f"{at + 1:>3}  {label}{'  ← ' + self.culprit_words if at in self.culprits else ''}"
                )
        return "\n".join(lines)


def trials_of_run(state: State) -> list[Trials]:
    known = {trial.seq: (number, trial) for number, case in enumerate(state.cases) for trial in case.trials}
    found, spec = [], None
    for event in state.events.values():
        if isinstance(event, e.Decided) and isinstance(event.step, a.Experiment):
            spec = event.step
        elif isinstance(event, e.Judged) and spec and spec.design in DESIGNS:
            cited = [known[seq] for seq in event.verdict.evidence if seq in known]
            if len(cited) > 1:
                number = cited[0][0]
                found.append(_trials(state, spec, event, number, [trial for _, trial in cited]))
            spec = None
    seen: Counter[tuple[int, str]] = Counter()
    for each in found:
        title = f"{DESIGNS[each.design]} for {each.hypothesis}"
        each.title = f"{title}, again from a later measurement" if seen[each.case, title] else title
        seen[each.case, title] += 1
    return found


def calls_of(state: State, keys: set[str]) -> list[a.Call]:
    """The changes that these keys of a trial's config stand for."""
    known = {}
    for event in state.events.values():
        if isinstance(event, e.Prepared):
            known[event.call.key] = event.call
        elif isinstance(event, e.Decided) and isinstance(event.step, a.Apply):
            known |= {call.key: call for call in event.step.trial or []}
        elif isinstance(event, e.Copied):
            known |= {call.key: call for call in event.start.trial}
    return [known[key] for key in sorted(keys) if key in known]


def shown(case: Case, trial: Trial) -> str:
    """A trial's result in a word or two."""
    if trial.passes:
        return f"{sum(trial.passes)} of {count(len(trial.passes), 'run')}"
    if trial.value is not None:
        return value_words(case.metric or "", trial.value)
    if not trial.attempted:
        return "not tried"
    return "no" if case.is_start else "failed"


def _trials(state: State, spec: a.Experiment, judged: e.Judged, number: int, trials: list[Trial]) -> Trials:
    case = state.cases[number]
    baseline, verdict, is_sweep = trials[0], judged.verdict, spec.design == "sweep"
    is_of_builds = spec.design == "builds"
    suspects = [] if is_sweep or is_of_builds else list(dict.fromkeys(arm.label for arm in spec.arms))
    culprits = [at for at, label in enumerate(suspects) if label in verdict.culprits]
    start = "with the fixes so far" if baseline.config else "as found"
    rows = [Row(baseline.seq, start, [], baseline.value, shown(case, baseline))]
    for trial in trials[1:]:
        made = calls_of(state, set(trial.config) - set(baseline.config))
        arms = [] if is_of_builds else _arms_in(spec, made)
        out = sorted({suspects.index(arm.label) for arm in arms if not is_sweep})
        row = Row(trial.seq, f"{start}, restarted", out, trial.value, shown(case, trial))
        if made and is_of_builds:
            row.label = builds.trial_label(made)
        elif arms and is_sweep:
            row.label = arms[0].label
        elif arms:
            names = _in_names(out, suspects, in_order=spec.design == "bisect")
            row.label, row.by_number = f"without {names or 'suspects ' + _ranges(out)}", names is None
        rows.append(row)

    deciding = [row for row in rows[1:] if row.value is not None and row.value == verdict.after]
    is_decided = verdict.status == "confirmed" or verdict.unproved
    if deciding and is_decided:
        if is_sweep:
            next(row for row in rows if row.label == deciding[-1].label).mark = "the winner"
        else:
            deciding[-1].mark = "the deciding trial"
    name = verdict.names.id if verdict.names else judged.hypothesis
    words = "the culprit" if is_decided else "the likeliest, not confirmed"
    return Trials(spec.design, name, number, judged.seq, case.metric or "", suspects, culprits, rows, words)


def _arms_in(spec: a.Experiment, made: list[a.Call]) -> list[a.Arm]:
    """Those whose changes make up a trial. A bisection's arm takes out all the suspects up to its own."""
    keys = _keys(made)
    if not keys:
        return []
    if spec.design == "search":
        return [arm for arm in spec.arms if _is_made(arm.changes, made)]
    if spec.design == "sweep":
        return [arm for arm in spec.arms if keys == _keys(arm.changes)][:1]
    ends = [at + 1 for at, arm in enumerate(spec.arms) if _is_made(arm.changes, made)]
    together = max(ends, default=0)
    alone = [arm for arm in spec.arms[together:] if arm.fix and _is_made(arm.fix, made)]
    return [*spec.arms[:together], *alone]


def _is_made(changes: list[a.Call], made: list[a.Call]) -> bool:
    return all(_is_among(call, made) for call in changes)


def _keys(calls: list[a.Call]) -> set[str]:
    return {call.key for call in calls if call.args}


def _is_among(call: a.Call, made: list[a.Call]) -> bool:
    """A search merges its reverts into one call."""
    if ids := call.args.get("ids"):
        return any(each.tool == call.tool and set(ids) <= set(each.args.get("ids", [])) for each in made)
    return not call.args or call.key in _keys(made)


def _in_names(out: list[int], suspects: list[str], in_order: bool) -> str | None:
    """None if they are too many to name."""
    if len(out) == 1:
        return suspects[out[0]]
    if len(out) == len(suspects):
        return "both suspects" if len(out) == 2 else f"all {len(out)} suspects"
    if len(out) <= MOST_NAMED and not in_order:
        return " and ".join(suspects[at] for at in out)
    return None


def _ranges(places: list[int]) -> str:
    """Such as "1-4, 7", counted from 1."""
    runs: list[list[int]] = []
    for place in places:
        if runs and runs[-1][-1] == place:
            runs[-1].append(place + 1)
        else:
            runs.append([place + 1])
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
