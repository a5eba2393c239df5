import pytest

from orchestrator_tools import toolbox
from orchestrator_tools.context import Site
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.toolbox import context_for
from tests.support.tool_fixtures import context  # noqa: F401


@pytest.fixture
def probe_at(tmp_path):
    """Gives `probe(tool, **args)` for the server on a port."""
    host = connect(Address(state_dir=str(tmp_path / "state")))

    def at(port, **site):
        its = context_for(host, host, Site(port=port, **site), "run")
        return lambda tool, **args: toolbox.run_probe(its, tool, args)

    yield at
    host.close()
