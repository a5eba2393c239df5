import pytest

from tests.support import testhost


@pytest.fixture(scope="module")
def host():
    with testhost.machine() as machine:
        yield machine


@pytest.fixture
def deployed(host, tmp_path):
    """Makes deployments of the kind given, and removes them afterwards."""
    made = []

    def make(kind):
        made.append(kind(host, tmp_path))
        return made[-1]

    yield make
    for each in made:
        each.remove()
