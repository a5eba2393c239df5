import bz2
import gzip
import json
import lzma
import subprocess
from pathlib import Path

import pytest

from orchestrator.inputs.log_file import chunks_of
from orchestrator_tools.errors import UserError
from orchestrator_tools.logs import read_stream
from tests.support.running import COMMAND, as_json, orchestrator

LOG = Path("tests/logs/starts/mamba-blocks.log").read_text()
SAVED = {
    "gzip": gzip.compress(LOG.encode()),
    "gzip, cut short": gzip.compress(LOG.encode())[:-20],
    "xz": lzma.compress(LOG.encode()),
    "bzip2": bz2.compress(LOG.encode()),
    "PowerShell": LOG.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": LOG.encode("utf-16-le"),
    "UTF-8 with a mark": LOG.encode("utf-8-sig"),
    "CR": LOG.replace("\n", "\r").encode(),
    "Latin-1": LOG.replace("/models/m", "/modèles").encode("latin-1"),
    "truncated under its writer": b"\0" * 300_000 + LOG.encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, way):
    (tmp_path / "log").write_bytes(SAVED[way])
    error = read_stream(chunks_of(str(tmp_path / "log"))).error
    assert (error.cause, error.number) == ("over-limit", 10)


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"PK\3\4", "zip"), (bytes(range(256)) * 9, "not a text"), (b"\x1f\x8bxxxxxxxxx", "Cannot read")],
)
def test_what_is_no_log_is_refused(tmp_path, data, words):
    (tmp_path / "log").write_bytes(data)
    with pytest.raises(UserError, match=words):
        list(chunks_of(str(tmp_path / "log")))


def test_a_paste_is_explained_with_its_secrets_masked():
    key = "hf_" + "aB3dE5gH7j" * 4
    paste = f"INFO 01-01 00:00:00 [a.py:1] up\nValueError: the token {key} is stale\n"
    done = subprocess.run([*COMMAND, "explain", "-", "--json"], input=paste, capture_output=True, text=True)
    said = json.loads(done.stdout)
    assert (done.returncode, said["engine"]) == (0, "vllm")
    assert (said["error"]["cause"], said["error"]["number"]) == ("unknown", 2)
    assert key not in done.stdout


def test_the_exit_status_tells_an_error_from_none_and_from_bad_input(tmp_path):
    failed = orchestrator(tmp_path, "explain", "tests/logs/starts/mamba-blocks.log")
    assert failed.returncode == 0
    assert "line 10, rank EngineCore_DP0, vllm/config/compilation.py:100" in failed.stdout
    assert "Launch with --max-num-seqs 856" in failed.stdout
    healthy = as_json(tmp_path, "explain", "tests/engines/captures/vllm-0.35.0/server.log")
    assert (healthy["status"], healthy["engine"], healthy["error"]) == (1, "vllm", None)
    assert orchestrator(tmp_path, "explain", tmp_path / "absent.log").returncode == 2
