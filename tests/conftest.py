import signal

import pytest

from orchestrator.lab import SCENARIOS, Lab

# Under nohup the commands under test would inherit an ignored SIGHUP. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture
def make_lab(tmp_path):
    """Builds labs that are taken down afterwards. Point a run at one with `--lab lab.folder`."""
    labs = []

    def make(scenario, start_seconds=0):
        scenario = SCENARIOS[scenario] if isinstance(scenario, str) else scenario
        labs.append(Lab.create(scenario, tmp_path / f"lab{len(labs)}" / scenario.name, start_seconds))
        return labs[-1]

    yield make
    for lab in labs:
        lab.down()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("engine") is None)
