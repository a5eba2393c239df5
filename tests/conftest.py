import pytest

from orchestrator.lab import SCENARIOS, Lab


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
