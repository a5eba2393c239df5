"""What can be decided: the closed set that planners propose from, and the method's own steps."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from orchestrator_tools.context import SUBJECT
from orchestrator_tools.contract import Metric, Preview

RESTART = "server_restart"
SEARCH = "search"  # stands for the hypothesis of a search, until it has found something to name
STALE_STATE = "stale-state"  # the hypothesis of a search that a restart alone cured
ROOM = "copy_room"
COPIES = "copies"  # what the one approval for a run's copies is about
SUSPECTS = "search_suspects"  # the fact that lists what a search may take away
ADDITIONS = "search_additions"  # and the one that lists what it may add
BUILDS = "builds"  # the variable that every playbook with a search has
REGRESSION = "build-regression"  # the hypothesis that those builds test
KEEP_BUILD = "keep_build"  # stands for the approval to leave the server on another build
COMMAND_CHECK, REQUEST_CHECK = "command_check", "server_request"  # the measures that the user writes
PASSED = "passed"  # the metric of a check: the share of its runs that passed

Status = Literal["open", "suspected", "ruled_out", "confirmed", "inconclusive", "skipped"]
Severity = Literal["fault", "warning", "note"]


class Record(BaseModel):
    """Anything stored. Fields from a later version are kept."""

    model_config = ConfigDict(extra="allow")


ServerName = Annotated[str, Field(exclude_if=lambda name: name == SUBJECT)]
"""One of a run's servers. The subject goes without saying."""


class Call(Record):
    tool: str
    args: dict[str, Any] = {}
    server: ServerName = SUBJECT

    @property
    def key(self) -> str:
        where = [] if self.server == SUBJECT else [self.server]
        return json.dumps([self.tool, self.args, *where], sort_keys=True)


class Fact(Call):
    """A probe whose arguments may be templates over other facts."""

    when: str | None = None


class Note(Record):
    """A sentence for the report. It is left out if it names an unknown."""

    say: str
    when: str | None = None


class ProvedFix(Record):
    """A fault that a check-up has proved, and the restarts that its playbook would mend it with."""

    id: str
    reason: str
    evidence: list[int]
    changes: list[Call]


ProvedFixes = Annotated[list[ProvedFix], Field(exclude_if=lambda fixes: not fixes)]


class Goal(Record):
    """The symptom: how to measure it, and when it is gone."""

    measure: Call
    metric: str  # empty for a check, which passes or fails by `healthy_if` alone
    traits: Metric = Metric()
    healthy_if: str
    doubt_if: str | None = None  # a healthy figure is not believed while this holds
    cannot_tell_if: str | None = None  # nothing says what the figure should be, so passing is not health
    keep_if: str | None = None  # a confirmed change is put back unless this holds
    notes: list[Note] = []
    vars: dict[str, Any] = {}
    let: dict[str, str] = {}
    facts: dict[str, Fact] = {}
    mended: ProvedFixes = []  # they were made in the restart of an earlier case

    def asks_the_same(self, other: "Goal | None") -> bool:
        """A release may describe the same metric in more detail."""
        aside = {"traits", "mended"}
        return other is not None and self.model_dump(exclude=aside) == other.model_dump(exclude=aside)


class Reason(Record):
    """Why the method decided something. `views/verdicts.py` has the sentence for each code."""

    code: str
    figures: dict[str, Any] = {}


def because(code: str, **figures: Any) -> Reason:
    return Reason(code=code, figures=figures)


class Finding(Record):
    """A change to one hypothesis. A field left None stays as it was."""

    id: str
    claim: str | None = None
    tier: int | None = None
    remedy: str | None = None
    status: Status | None = None
    reason: str | None = None
    evidence: list[int] = []
    diagnosed: bool = False  # probes name it as a cause; no measurement has confirmed it
    by_elimination: bool = False
    untested: str | None = None
    gone_along: bool = False  # it went with another fix, and was never tested alone


class CheckupFinding(Finding):
    """A hypothesis that a check-up names. With no severity, it is fine or had to be skipped."""

    severity: Severity | None = None
    playbook: str | None = None  # the one that goes on from here
    vars: dict[str, Any] = {}  # for that playbook, beside the user's own
    against: str | None = None  # the run that it is to compare with
    fine: str | None = None  # what it bears on, in the words of the list of what is fine


class Arm(Record):
    """One set of changes to try."""

    label: str = ""
    changes: list[Call]
    detail: str = ""  # in a bisection: the diff of the suspect that this arm is first to remove
    fix: list[Call] | None = None  # in a bisection: the changes that remove that suspect alone
    remedy: str = ""  # in a sweep: the exact remedy, should this arm win
    stage: int = 0  # in a search: the suspects of one stage are taken away together
    settings: list[str] = []  # in a search: the typed settings that it changes
    flags: list[str] = []  # in a search: the flags that it takes out, as the launch spells them
    is_borrowed: bool = False  # in a search: it runs on the reference's files, so it is never kept
    names: Finding | None = None  # in a search: the hypothesis that is confirmed if this suspect is guilty


class Regression(Record):
    """Where among the builds a symptom came. Each is named as the user gave it."""

    last_good: str
    first_bad: str
    running: str  # the one that the run found
    skipped: list[str] = []  # between the two
    versions: dict[str, str] = {}  # by build, as each says of itself
    changes: list[str] = []  # the defaults and packages that differ between the two


class Verdict(Record):
    status: Status | None  # None: an observation, which leaves the status to the planner
    why: list[Reason] = []
    reason: str = ""  # `why` in words. An old record has only this.
    evidence: list[int] = []
    keep: Literal["no", "yes", "for_now"] = "no"
    cures: bool = False
    before: float | None = None
    after: float | None = None
    tried: list[tuple[list[str], float | None]] = []  # each trial's setting, or the suspects that it lacked
    table: list[tuple[str, float | None]] = []  # `before` and `tried` in words
    cleared: list[str] = []
    culprits: list[str] = []
    culprit: str | None = None  # `culprits` in words
    diff: str = ""
    regression: Regression | None = None
    names: Finding | None = None  # the hypothesis that a search turned out to be about
    also: list[Finding] = []  # what the same trials say of other hypotheses
    losses: list[str] = []  # what the change takes away
    unproved: bool = False  # it was kept after one restart, as --quick asks
    cannot_restart: bool = False
    by_luck: bool = False  # the check passes or fails from start to start, so its passes are not believed


class Calls(Record):
    """Probes, side by side, or one mutation."""

    kind: Literal["call"] = "call"
    calls: list[Call]
    facts: list[str] = []  # the name under which each result is kept
    keep: bool = True


class SetGoal(Record):
    kind: Literal["goal"] = "goal"
    goal: Goal


class Measure(Record):
    kind: Literal["measure"] = "measure"
    again: bool = False  # one more run on the same start, pooled with the last
    server: ServerName = SUBJECT
    beside: list[str] = Field(
        [], exclude_if=lambda names: not names
    )  # copies that are measured at the same time


class Update(Record):
    kind: Literal["update"] = "update"
    findings: list[Finding]


class Checkup(Record):
    """What a check-up has found. It is kept apart from the case, whose symptom it need not explain."""

    kind: Literal["checkup"] = "checkup"
    findings: list[CheckupFinding]


class Experiment(Record):
    kind: Literal["experiment"] = "experiment"
    hypothesis: str
    design: Literal["compare", "sweep", "bisect", "observe", "search", "builds", "way_back"] = "compare"
    arms: list[Arm]
    gone_if: str | None = None  # set when a probe proved the limit; true once it is lifted
    along: list[str] = []  # further proved hypotheses, whose remedies it makes too
    carries: list[str] = Field([], exclude_if=lambda ids: not ids)  # the same, of other symptoms
    first_healthy: bool = False  # a sweep ends at the first arm that cures
    report_only: bool = False  # a measurement for the report's notes; `hypothesis` is then just its name
    facts: dict[str, Fact] = {}  # what an observation reads
    while_restarting: list[Call] = []
    quick: bool = False  # as --quick, for this experiment alone
    running_build: str = ""  # in a search among builds: the name of the one that it starts from


class Task(Record):
    """A sub-task: fixed steps, a prompt for a model, or a playbook."""

    title: str
    steps: list[Annotated[Calls | Experiment, Field(discriminator="kind")]] = []
    prompt: str | None = None
    tools: list[str] | None = None
    playbook: str | None = None  # its text
    vars: dict[str, Any] = {}
    proved: ProvedFixes = []
    chore: bool = False


class Spawn(Record):
    """Start a sub-task, or with `resume` go on with one that has ended."""

    kind: Literal["spawn"] = "spawn"
    task: Task
    resume: str | None = None
    wait_s: float | None = 0  # None waits for its end


class Join(Record):
    kind: Literal["join"] = "join"
    task: str
    wait_s: float | None = None


class Cancel(Record):
    kind: Literal["cancel"] = "cancel"
    task: str


class PutBack(Record):
    kind: Literal["put_back"] = "put_back"
    change: str | None = None  # None: everything
    only_experiments: bool = False


class Consult(Record):
    kind: Literal["consult"] = "consult"


class Answer(Record):
    """Reply to a request that needs no step, or that cannot be made into one."""

    kind: Literal["answer"] = "answer"
    text: str
    ok: bool = True


class Pause(Record):
    """The turn is over, and the run is not."""

    kind: Literal["pause"] = "pause"
    reason: str = ""


class Conclude(Record):
    kind: Literal["conclude"] = "conclude"
    why: Reason | None = None  # where the method ends a lane
    words: str = ""
    failure: Literal["bad_input", "stopped"] | None = None


class Apply(Record):
    kind: Literal["apply"] = "apply"
    call: Call
    trial: list[Call] | None = None  # the whole trial that this is a part of
    keep: bool = False


class Verify(Record):
    kind: Literal["verify"] = "verify"
    change: str


class Revert(Record):
    kind: Literal["revert"] = "revert"
    change: str


class Judge(Record):
    kind: Literal["judge"] = "judge"
    verdict: Verdict


class Ask(Record):
    """One approval for something that is not a single change, such as a whole search."""

    kind: Literal["ask"] = "ask"
    about: Call
    preview: Preview = Preview(summary="")
    usual_restarts: int = 0  # of a search, from which its preview is made
    most_restarts: int = 0


class CopyStart(Record):
    server: str
    trial: list[Call]  # its changes, beyond those that are kept
    calls: list[Call]  # all that it has and the subject lacks: the edits, and then one restart


class StartCopies(Record):
    """One round. Each takes the place of any copy of that name."""

    kind: Literal["start_copies"] = "start_copies"
    starts: list[CopyStart]


class EndCopies(Record):
    kind: Literal["end_copies"] = "end_copies"


class Keep(Record):
    """The subject now has the fixes that copies have proved, and keeps them."""

    kind: Literal["keep"] = "keep"


class Look(Record):
    """See whether the server is up, and how its launch differs from the one that was found."""

    kind: Literal["look"] = "look"


class Finish(Record):
    kind: Literal["finish"] = "finish"


Action = (
    Calls
    | SetGoal
    | Measure
    | Update
    | Checkup
    | Experiment
    | Spawn
    | Join
    | Cancel
    | PutBack
    | Consult
    | Answer
    | Pause
    | Conclude
)
"""What a planner may propose."""

Step = Action | Apply | Verify | Revert | Judge | Ask | StartCopies | EndCopies | Keep | Look | Finish
"""The rest are the method's alone."""
