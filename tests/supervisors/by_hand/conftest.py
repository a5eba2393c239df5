import contextlib

import pytest

from tests.support import launching


@pytest.fixture(scope="module")
def machine():
    with launching.machine("capped-draft") as made:
        yield made


@pytest.fixture
def rig(machine):
    with contextlib.closing(launching.Rig(*machine)) as rig:
        yield rig
