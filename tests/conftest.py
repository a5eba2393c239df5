import os
import signal

import pytest

from orchestrator.lab import SCENARIOS, Lab
from tests.support import bare_path, parts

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


@pytest.fixture(scope="session", autouse=True)
def nothing_in_the_real_home(tmp_path_factory):
    """Undo data and settings stay in pytest's folders, and git has no identity unless a test gives one."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("home")))
        patch.setenv("GSETTINGS_BACKEND", "memory")  # or Chromium writes ~/.cache/dconf
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        yield


def pytest_configure(config):
    config.pluginmanager.register(bare_path)
    os.environ.setdefault("ORCHESTRATOR_TESTS", "here")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root"):
        parts.need_root()
    if item.get_closest_marker("heavy"):
        bare_path.offer_everything()  # no plain run has these either


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("engine") is None)
