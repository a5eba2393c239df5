"""What a run knows. `fold.py` builds it from events; everything else only reads it."""

from dataclasses import dataclass, field

from orchestrator.ledger.case import Case
from orchestrator.ledger.entries import Change, Config, Copies, Hypothesis, Lane, Provisional, Running, Trial
from orchestrator.ledger.servers import Server
from orchestrator.transcript.actions import RESTART, Call, Goal
from orchestrator.transcript.events import (
    MAIN,
    Consent,
    Event,
    Measured,
    ModelLimits,
    Prepared,
    Rules,
    Started,
)
from orchestrator_tools.context import SUBJECT


def launch_changes(calls: list[Call]) -> list[Call]:
    """The restarts among these calls that change the launch."""
    restarts = [call for call in calls if call.tool == RESTART]
    changing = ("set", "unset", "env", "settings", "build", "packages", "base")
    return [call for call in restarts if any(map(call.args.get, changing))]


@dataclass
class State:
    started: Started = field(default_factory=lambda: Started(run="", mode="run", consent="read_only"))
    consent: Consent = "read_only"
    model: ModelLimits | None = None
    chatting: bool = False
    undoing: bool = False
    events: dict[int, Event] = field(default_factory=dict)
    seq: int = 0
    now: float = 0
    lanes: dict[str, Lane] = field(default_factory=lambda: {MAIN: Lane(MAIN)})
    tokens: int = 0

    cases: list[Case] = field(default_factory=lambda: [Case()])
    experiment: Running | None = None
    permitted: set[str] = field(default_factory=set)  # the calls to probes that the user has approved

    # The rest is the host's state, which belongs to the run and not to a case.
    changes: dict[str, Change] = field(default_factory=dict)
    standing: dict[str, Change] = field(default_factory=dict)  # those not yet put back or dropped
    provisional: Provisional | None = None
    servers: dict[str, Server] = field(default_factory=lambda: {SUBJECT: Server(SUBJECT, "subject")})
    copies: Copies = field(default_factory=Copies)

    @property
    def subject(self) -> Server:
        """The server that the run is about."""
        return self.servers[SUBJECT]

    @property
    def has_restarted_in_this_case(self) -> bool:
        return self.subject.start > self.case.opened or bool(self.copies.proved)

    def copy_with(self, config: Config) -> Server | None:
        """One that is up with just these changes."""
        return next((each for each in self.running_copies() if each.config == config), None)

    def running_copies(self) -> list[Server]:
        return [each for each in self.servers.values() if each.config is not None and not each.is_down]

    @property
    def case(self) -> Case:
        return self.cases[-1]

    @property
    def goal(self) -> Goal | None:
        return self.case.goal

    @property
    def rules(self) -> Rules:
        return self.started.rules

    def hypothesis(self, id: str) -> Hypothesis | None:
        """From this case, or else from the latest one that had it."""
        return next((case.hypotheses[id] for case in reversed(self.cases) if id in case.hypotheses), None)

    def edits(self) -> list[Change]:
        """Changes in force other than restarts, oldest first."""
        return [c for c in self.standing.values() if c.status == "in_force" and not c.is_restart]

    def unkept_edits(self) -> list[Change]:
        """Edits in force that are to be put back, as an experiment's are."""
        return [change for change in self.edits() if not change.kept]

    def mended_files(self) -> list[str]:
        """Those that hold a fix of ours. To git they look like anybody's uncommitted work."""
        kept = [change for change in self.edits() if change.kept and not change.chore]
        kept += [
            change
            for change in self.copies.changes
            if change.call in self.copies.proved and not change.is_restart
        ]
        # Reverting a file that has lost its debug prints does not bring them back.
        fixes = [change for change in kept if change.call.tool != "debug_print_cleanup"]
        return sorted({path for change in fixes for path in change.preview.touches})

    def read_at_start(self) -> list[Change]:
        """The edits that a server would load if it started now, with any that could not be put back."""
        there = [change for change in self.standing.values() if change.status in ("in_force", "stuck")]
        return [change for change in there if change.preview.read_at_start]

    def stale_edits(self) -> list[Change]:
        """Files that were replaced after the server started, and so may not be loaded."""
        return [c for c in self.edits() if c.preview.read_at_start and c.call.key not in self.subject.loaded]

    def config(self, trial: list[Call] | None = None) -> Config:
        """The changes that are kept, plus those of a trial. Chores do not count."""
        return self._with_kept(self.copies.proved + (trial or []))

    def _with_kept(self, more: list[Call]) -> Config:
        calls = [change.call for change in self.edits() if change.kept and not change.chore]
        calls += [call for call in more if call.tool != RESTART]
        return _config(calls, self.subject.kept_launch + launch_changes(more))

    @property
    def is_on_copies(self) -> bool:
        return self.baseline is not None and self.baseline.server != SUBJECT

    @property
    def is_on_an_experiment(self) -> bool:
        """Whether the subject has changes that are to be put back."""
        return self.config_in_force() != self._with_kept([])

    def config_of(self, server: str) -> Config:
        own = self.servers[server].config
        return self.config_in_force() if own is None else own

    def changes_anywhere(self) -> list[Change]:
        """To the subject, and on copies."""
        return [*self.changes.values(), *self.copies.changes]

    def config_in_force(self) -> Config:
        return _config(
            [change.call for change in self.edits() if not change.chore], self.subject.launch or []
        )

    @property
    def baseline(self) -> Trial | None:
        """The latest measurement of the host as it would be left."""
        config = self.config()
        return next(
            (t for t in reversed(self.case.trials) if t.config == config and t.result is not None), None
        )

    @property
    def last_known(self) -> Trial | None:
        """The baseline or, after a change that nobody has measured, the latest figure."""
        return self.baseline or next((trial for trial in reversed(self.case.trials) if trial.result), None)

    @property
    def met_live_traffic(self) -> bool:
        """Whether it kept the symptom from being measured, or a change from being tried."""
        steps = (event for event in self.events.values() if isinstance(event, Measured | Prepared))
        was_refused = any(event.error and event.error.in_use for event in steps)
        return was_refused or any((trial.result or {}).get("from_log") for trial in self.case.trials)

    @property
    def changed_anything(self) -> bool:
        return any(change.step for change in self.changes.values())

    @property
    def restarts_made(self) -> list[Change]:
        restarts = (change for change in self.changes.values() if change.is_restart)
        return [change for change in restarts if change.status not in ("proposed", "dropped")]

    def running_tasks(self, parent: str | None = None) -> list[Lane]:
        lanes = [lane for lane in self.lanes.values() if lane.task and not lane.ended]
        return [lane for lane in lanes if parent in (None, lane.parent)]


def _config(edits: list[Call], launch: list[Call]) -> Config:
    return (*sorted(call.key for call in edits), *(call.key for call in launch))
