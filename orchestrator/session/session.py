"""Puts a run together: the host, the transcript, the graph and its planners."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import structlog

from orchestrator.doctor import past
from orchestrator.graph.journal import Journal
from orchestrator.graph.live import LiveWorld
from orchestrator.graph.runner import Runner
from orchestrator.lab import Lab
from orchestrator.ledger.fold import fold_all
from orchestrator.ledger.state import State
from orchestrator.planners import dispatch
from orchestrator.session import against, labs
from orchestrator.session.asking import LoginPrompter, at_terminal
from orchestrator.session.options import MethodOptions, RunOptions, TargetOptions
from orchestrator.session.release import this_version
from orchestrator.session.target import Target, resolve
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from orchestrator.transcript.redaction import MASK
from orchestrator.views import report
from orchestrator.views.output import REDACTOR, say
from orchestrator.views.summary import Summary, left_changed, summarize
from orchestrator_tools.context import REFERENCE
from orchestrator_tools.errors import UserError
from orchestrator_tools.host.client import Host
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.toolbox import context_for

if TYPE_CHECKING:
    from orchestrator.planners.model.client import Client
    from orchestrator.planners.model.settings import Settings

RECENT_RUNS = 20


class Session:
    """One process's hold on a run. Add watchers to `journal`, call `begin` or `go_on`, and drive `runner`."""

    def __init__(self, target: Target, options: RunOptions, folder: Path | None = None) -> None:
        """With a `folder` it is an existing run."""
        _configure_logging(options.verbose)
        if options.yes and options.read_only:
            raise UserError("--yes and --read-only contradict each other. Give one.")
        self.options, self.target = options, target
        self.folder = folder or options.transcripts / store.new_run_id()
        self.notify: Callable[[str], None] = say
        self.lab: Lab | None = None
        self._references: dict[str, Target] = {}
        is_named = target.against is not None and folder is None
        self.named = against.named(target.against or "", target, options.transcripts) if is_named else None
        with ExitStack() as self._resources:
            self._open(resuming=folder is not None)
            self._resources = self._resources.pop_all()

    @classmethod
    def reopen(
        cls,
        name: str,
        options: RunOptions,
        target_file: Path | None = None,
        allow_live: bool | None = None,
        accept_changed: bool = False,
    ) -> "Session":
        """`allow_live` replaces the run's own setting. A target file that sets it does too.

        The run's own `accept_changed` was for the differences of that day, so it never carries over.
        """
        folder = store.find_run(name, options.transcripts)
        if (started := store.first_event(folder)) is None:
            raise UserError(f"{folder} has no readable first event, so its host is unknown. Try `replay`.")
        if target_file:
            target = resolve(TargetOptions(target=target_file))
            if started.lab or target.lab:  # the lab's consent must never reach a real host
                raise UserError("A run in the lab can go on only there, and no other can. Check --target.")
            target.allow_live |= bool(allow_live)
            target.accept_changed |= accept_changed
            return cls(target, options, folder)
        if MASK.search(str(started.target)):
            raise UserError(
                "This run's target held a secret, which its transcript does not keep. "
                "Give the target again, with --target FILE."
            )
        target = Target.model_validate(started.target)
        target.accept_changed = accept_changed
        if allow_live is not None:
            target.allow_live = allow_live
        return cls(target, options, folder)

    def _open(self, resuming: bool) -> None:
        writer, so_far = None, []
        if resuming:
            writer, reader = self._writer(), store.Reader(self.folder)
            so_far = reader.read()
            if reader.damage:
                raise UserError(f"{reader.damage[0]} Without it the host's state is unknown. See `replay`.")
        if self.target.lab:
            self._open_lab(self.target.lab, resuming)
        host, outer_host = self._connect_both(resuming)
        self.journal = Journal(writer or self._writer(), REDACTOR, so_far)
        self.run = self.state.started.run or self.folder.name
        self.world = LiveWorld(
            self.journal, context_for(host, outer_host, self.target.site(), self.run), None, None
        )
        self.world.may_keep_build = self.options.keep_build
        self.world.learn_secrets()
        self.runner = Runner(self.journal, self.world, dispatch.plan)

    def _open_lab(self, name: str, resuming: bool) -> None:
        if resuming and not labs.is_up(Path(name)):
            raise UserError("This run's lab has been taken down, so there is nothing left to change or undo.")
        lab = self.lab = labs.open_or_build(name)
        self.target = labs.pointed_at(lab, self.target)
        if labs.is_passing(lab):
            self._resources.callback(self._take_down, lab)

    def _take_down(self, lab: Lab) -> None:
        state = self.journal.state if hasattr(self, "journal") else None
        if state and state.events and (state.undoing or not state.lanes[e.MAIN].ended):
            say(f"The lab is still up, in {lab.folder}. Remove it with `orchestrator lab down`.")
        else:
            labs.take_down(lab)
            if state and left_changed(state):
                with suppress(OSError):
                    say("The lab is gone now, changes and all. `orchestrator lab up` makes one that stays.")

    def _writer(self) -> store.Writer:
        writer = store.Writer(self.folder)
        self._resources.callback(writer.close)
        return writer

    def _connect_both(self, resuming: bool) -> tuple[Host, Host]:
        """The server's host, and the one for undo data: outside a container that a restart destroys."""
        address = self.target.address()
        if not (self.target.exec_prefix and self.target.start):
            host = self._connect(address)
            return host, host
        outer_host = self._connect(address.model_copy(update={"exec_prefix": None}))
        host = self._connect(address, outer_host)
        if not resuming and host.is_down():
            self._connect(address)  # fails, in the prefix's own words
        return host, outer_host

    def _connect(self, address: Address, outside: Host | None = None) -> Host:
        def notify(words: str) -> None:
            if outside is None:  # a container's link ends with every restart, which is no news
                self.notify(words)

        host = connect(address, LoginPrompter() if at_terminal() else None, notify, outside)
        self._resources.callback(host.close)
        return host

    def add_reference(self, name: str, target: Target) -> None:
        """A server that the run may read and ask, and never changes. Add it before `begin`."""
        host = self._connect(target.address())
        self._references[name] = target
        self.world.add_server(context_for(host, host, target.site(), self.run, name, "reference"))
        self.world.learn_secrets()

    @property
    def state(self) -> State:
        return self.journal.state

    def consent(self, can_ask: bool) -> e.Consent:
        if self.options.read_only:
            return "read_only"
        if self.options.yes or self.lab:
            return "yes"
        if not can_ask:
            self.notify("Nobody can be asked and --yes was not given, so this run is read-only.")
        return "ask" if can_ask else "read_only"

    def use_model(self, settings: "Settings") -> "Client":
        from orchestrator.planners.model.client import Client  # the SDK takes over a second to import

        if settings.api_key:
            self.journal.redactor.hide(settings.api_key)
        client = self.world.model = Client(settings)
        return client

    def begin(
        self,
        mode: e.Mode,
        consent: e.Consent,
        method: MethodOptions,
        takes_baseline: bool = False,
        **more: Any,
    ) -> None:
        """With `takes_baseline`, a server for which no reference was named is compared with its own past."""
        if method.quick and method.strict:
            raise UserError("--quick and --strict contradict each other. Give one.")
        if method.share_card and not method.copies:
            raise UserError("--share-card is for copies. Add --copies N.")
        self._mention_unfinished_runs()
        lab = labs.name_of(self.lab) if self.lab else None
        if self.lab and mode in ("chat", "mcp"):
            more["vars"] = labs.bound_vars(self.lab)  # for whichever playbook the planner runs
        if self.named and self.named.live:
            self.add_reference(REFERENCE, self.named.live)
            against.require_another(
                self.named.live, self.world.port(REFERENCE), self.target, self.world.port()
            )
        reference = self.named.against if self.named else None
        if reference is None and (takes_baseline or mode in past.MODES):
            port, model = self.world.port(), self.world.served_model()
            reference = against.own_baseline(self.options.transcripts, self.target, port, model)
        if reference:
            self.world.compare_with(reference)
        started = e.Started(
            version=this_version(),
            run=self.run,
            mode=mode,
            consent=consent,
            target=self.target.model_dump(exclude_defaults=True),
            references={
                name: each.model_dump(exclude_defaults=True) for name, each in self._references.items()
            },
            against=reference,
            where=f"the lab ({lab})" if lab else self.target.where,
            lab=lab,
            rules=e.Rules(**asdict(method)),
            **more,
        )
        self.journal.append(started)

    def take_server(self) -> None:
        """Before anything is written: another run may have the server now, or our old agent be mid-change."""
        if self.state.changed_anything:
            self.world.claim()

    def go_on(self, purpose: Literal["resume", "undo", "chat"], consent: e.Consent, **more: Any) -> None:
        if purpose != "undo":
            for name, stored in self.state.started.references.items():
                self.add_reference(name, Target.model_validate(stored))
            if self.state.started.against:
                self.world.compare_with(self.state.started.against)
        down = self.world.container_down()
        self.journal.append(
            e.Resumed(version=this_version(), purpose=purpose, consent=consent, container_down=down, **more)
        )

    def _mention_unfinished_runs(self) -> None:
        for state in self.other_runs():
            if not state.lanes[e.MAIN].ended:
                run = state.started.run
                self.notify(
                    f"Run {run} on this server did not finish, and has {len(left_changed(state))} "
                    f"change(s) in force. Use `orchestrator resume` or `orchestrator undo {run}`."
                )

    def other_runs(self) -> Iterator[State]:
        """Recent ones on this server that are not being written, as this one is."""
        for folder in store.list_runs(self.options.transcripts)[-RECENT_RUNS:]:
            started = store.first_event(folder)
            if started and self.target.is_same_server(started.target) and not store.is_being_written(folder):
                yield fold_all(store.Reader(folder).read())

    def write_report(self) -> Summary:
        with self.journal.changed:
            summary = summarize(self.state, self.folder)
        path = self.folder / "report.md"
        # On a full disk the terminal still has it.
        with suppress(OSError), open(path, "w", encoding="utf-8", opener=store.owner_only) as file:
            file.write(report.markdown(summary))
        return summary

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


def _configure_logging(verbose: bool) -> None:
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG if verbose else logging.CRITICAL),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
