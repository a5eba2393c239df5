import pytest

from tests.support import crashing


@pytest.fixture
def lab(make_lab):
    """The default lab: two faults that take a restart each, and debug prints for a sub-task to remove."""
    return make_lab("two-faults")


@pytest.fixture
def investigate(tmp_path, lab):
    """The words of the default lab run."""
    return ["run", crashing.quick_playbook(tmp_path), "--lab", lab.folder]
