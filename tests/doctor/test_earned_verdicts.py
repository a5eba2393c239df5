"""On real llama-server: a server that works is left alone, and a fault is laid at the right layer."""

import json
import shutil

import pytest

from orchestrator_tools import toolbox
from orchestrator_tools.context import Site
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.measures.identity import Identity
from tests.support import llama, parts
from tests.support.running import orchestrator, run_playbook
from tests.support.staged import staged

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]


@pytest.fixture
def probe(tmp_path):
    host = connect(Address(state_dir=str(tmp_path / "state")))
    yield lambda site, tool, **args: toolbox.run_probe(
        toolbox.context_for(host, host, site, "run"), tool, args
    )
    host.close()


def test_a_moderation_server_keeps_its_grammar_and_gets_no_verdict(tmp_path, probe):
    with staged(tmp_path, "moderation") as server:
        target = ["--local", "--port", server.port, "--yes"]
        done = orchestrator(tmp_path, "doctor", *target, "--fix", "--json")
        result, _ = run_playbook(tmp_path, "wrong_output", *target)
        with pytest.raises(ToolError, match="grammar"):
            probe(Site(port=server.port), "recall_test")
        with pytest.raises(ToolError, match="grammar"):
            probe(Site(url=server.url, allow_live=True), "answers")
        (tmp_path / "own").write_text("Is a kitten safe or unsafe? => safe\n")
        own, _ = run_playbook(tmp_path, "wrong_output", *target, "--var", f"prompts={tmp_path / 'own'}")
        assert llama.listeners(server.port) == {server.pid}
    found = json.loads(done.stdout)
    assert (done.returncode, found["status"], "fixes" in found) == (3, "not_checked", False)
    assert "--grammar" in found["error"] and not {"answers", "temperature"} & set(found["fine"])
    assert (result["status"], result["restarts"]) == (3, 0)
    assert "Cannot tell" in result["report"] and "100%" not in result["report"]
    assert (own["status"], own["outcome"]) == (0, "healthy")


@pytest.mark.parametrize(
    ("name", "is_judged"), [("declines", False), ("german", True), ("knows-little", False)]
)
def test_other_answers_than_we_expect_are_no_fault(tmp_path, probe, name, is_judged):
    with staged(tmp_path, name) as server:
        result = probe(Site(port=server.port), "answers", must_judge=False)
    assert (result["failed"], "right" in result["evidence"]) == ([], is_judged)
    assert result["template_holds_system_prompt"] == (name != "knows-little")


@pytest.mark.parametrize(("name", "chats_count"), [("declines", False), ("last-message", True)])
def test_codes_lost_in_chats_count_only_if_the_chats_show_a_defect(tmp_path, probe, name, chats_count):
    with staged(tmp_path, name) as server:
        result = probe(Site(port=server.port), "recall_test", up_to=256)
    assert any(cell["turns"] > 1 and not cell["recalled"] for cell in result["grid"]) == chats_count


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("damaged", "weights"),
        ("template-fails", "template"),
        ("template-in-file", "format"),
        pytest.param("damaged-early", "weights", marks=pytest.mark.heavy),
    ],
)
def test_a_template_is_blamed_only_if_it_is_at_fault(tmp_path, probe, name, layer):
    with staged(tmp_path, name) as server:
        result = probe(Site(port=server.port), "answers")
    assert ("right" in result["failed"], result["layer"]) == (True, layer)


def test_a_model_is_known_by_its_weights_and_not_by_its_path(tmp_path, probe):
    def identity_with(model):
        with llama.llama_server(tmp_path, "-m", model, "-t", 1, "-c", 256) as server:
            return Identity.model_validate(probe(Site(port=server.port), "server_changes")["identity"])

    path = tmp_path / "model.gguf"
    original = identity_with(parts.gguf_model("135M"))
    shutil.copy(parts.gguf_model("135M"), path)
    assert identity_with(path).is_same(original)
    path.unlink()
    path.symlink_to(parts.gguf_model("360M"))
    other = identity_with(path)
    assert other.machine == original.machine and not other.is_same(original)
