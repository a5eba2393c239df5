import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.llama_host import LlamaHost
from tests.support.sshd import Sshd


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("login")) as sshd:
        yield sshd


def _host(sshd):
    folder = Path(tempfile.mkdtemp(prefix="orchestrator-llama-"))  # other users cannot enter pytest's
    folder.chmod(0o755)
    with contextlib.closing(LlamaHost(folder, sshd)) as host:
        yield host
    shutil.rmtree(folder)


host = pytest.fixture(_host, name="host")
shared_host = pytest.fixture(_host, name="shared_host", scope="module")
