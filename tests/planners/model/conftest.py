from contextlib import ExitStack

import pytest

from orchestrator.graph.journal import Journal
from orchestrator.graph.live import LiveWorld
from orchestrator.graph.runner import Runner
from orchestrator.lab import SCENARIOS, Lab
from orchestrator.planners import dispatch
from orchestrator.planners.model.client import Client
from orchestrator.planners.model.settings import Settings
from orchestrator.session.options import MethodOptions, RunOptions
from orchestrator.session.session import Session
from orchestrator.session.target import Target
from orchestrator.transcript import events as e
from orchestrator.transcript.redaction import Redactor
from orchestrator_tools.toolbox import context_for
from tests.support.scripted_model import ScriptedModel


class Talk:
    """A run whose planner is a scripted model, reached through the real SDK."""

    def __init__(self, model, runner, session=None):
        self.requests, self.runner, self.session = model.requests, runner, session
        self.state = runner.journal.state

    def say(self, words="Look into it."):
        self.runner.journal.append(e.Said(text=words))
        return self.drive()

    def drive(self):
        self.runner.drive()
        assert not self.runner.errors
        return self

    def end(self):
        request = e.Request(id="end", name="conclude", arguments={"summary": ""}, by_user=True)
        self.runner.journal.append(e.Requested(request=request))
        self.drive()
        return self.session.write_report()

    def events(self, kind):
        return [event for event in self.state.events.values() if isinstance(event, kind)]

    @property
    def results(self):
        return [request for request in self.requests if request.task is None][-1].results

    @property
    def pause(self):
        """Why the turn ended, if not in the ordinary way."""
        return self.state.lanes[e.MAIN].last_step.reason

    @property
    def report(self):
        return (self.session.folder / "report.md").read_text()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def _settings(model, more):
    return Settings(**{"model": "scripted", "base_url": model.url, "retry_pause": 0} | more)


@pytest.fixture
def hostless(stack):
    """A conversation with no host, for scripts that call only the ledger's functions."""

    def start(script, tasks=None, **more):
        model = stack.enter_context(ScriptedModel(script, tasks))
        settings, journal = _settings(model, more), Journal(None, Redactor())
        world = LiveWorld(journal, context_for(None, None, Target().site(), "run"), None, Client(settings))
        journal.append(e.Started(run="run", mode="chat", consent="read_only", model=settings.limits()))
        return Talk(model, Runner(journal, world, dispatch.plan))

    return start


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """Shared, so each test must leave it as it found it."""
    lab = Lab.create(SCENARIOS["eagle-flag"], tmp_path_factory.mktemp("model") / "eagle-flag", 0)
    yield lab
    lab.down()


@pytest.fixture
def in_lab(lab, stack, tmp_path):
    """A conversation or, with a playbook's text, a run. Afterwards its changes are undone."""
    before = lab.snapshot()

    def undo(session):
        session.go_on("undo", "yes")
        session.runner.drive()
        after = lab.snapshot()
        assert (after.files, after.argv) == (before.files, before.argv)

    def start(script, tasks=None, *, playbook=None, consent="yes", ask=None, max_restarts=15, **more):
        model = stack.enter_context(ScriptedModel(script, tasks))
        settings = _settings(model, more)
        session = stack.enter_context(Session(Target(lab=str(lab.folder)), RunOptions(transcripts=tmp_path)))
        session.use_model(settings)
        session.world.ask = ask
        mode, method = "run" if playbook else "chat", MethodOptions(max_restarts=max_restarts)
        session.begin(mode, consent, method, model=settings.limits(), playbook=playbook)
        stack.callback(undo, session)
        return Talk(model, session.runner, session)

    return start
