import hashlib
import shutil
from base64 import urlsafe_b64encode
from importlib.metadata import distribution

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource import cleanup
from tests.support.parts import wheel_source

ENGINE = 'def step(self, x):\n    print("[DEBUG] the engine\'s own")\n    y = x + 1\n    return y\n'
PRINT = '    print(f"[MY-DEBUG] {x}", file=sys.stderr)\n'
PATCHED = "import sys\n" + ENGINE.replace("    return", PRINT + "    return")


@pytest.fixture
def model(checkout):
    checkout.commit("First", {"pkg/model.py": ENGINE, "pkg/other.py": ENGINE})
    checkout.write({"pkg/model.py": PATCHED})
    return checkout.root / "pkg/model.py"


def test_without_a_tag_only_uncommitted_prints_go(tools, checkout, model):
    found = tools.probe("debug_print_find", path=model.parent)
    assert (found["count"], found["prints"]) == (1, [{"path": str(model), "line": 5, "text": PRINT.strip()}])
    change = tools.change("debug_print_cleanup", path=model.parent)
    assert checkout.git("status", "--porcelain") == ""
    assert not tools.prepare("debug_print_cleanup", path=model.parent).preview.needed
    tools.undo(change)
    assert model.read_text() == PATCHED


def test_a_tag_takes_committed_prints_too_from_the_file_asked_for(tools, checkout, model):
    tools.change("debug_print_cleanup", path=model, tag="[DEBUG]")
    assert "own" not in model.read_text()
    assert (PRINT in model.read_text(), checkout.read("pkg/other.py")) == (True, ENGINE)
    with pytest.raises(ToolError, match="empty tag"):
        tools.prepare("debug_print_cleanup", path=model, tag=" ")


def test_what_cannot_go_is_reported(tools, checkout, model):
    checkout.edit("pkg/model.py", "    return", '    print("[MY-DEBUG]", self.queue.pop())\n    return')
    checkout.write({"pkg/broken.py": 'print("[MY-DEBUG]"\n'})
    change = tools.change("debug_print_cleanup", path=model.parent)
    left, broken = change.preview.warnings
    assert ("side effect" in left, "broken.py was left alone" in broken) == (True, True)
    assert "queue.pop" in change.verification.result["left"][0]["text"]


def test_a_print_that_this_run_added_stays_for_this_run_only(tools, model):
    added = tools.change(
        "debug_print_add", path=model, function="step", expressions=["x"], tag="[OURS-DEBUG]"
    )
    tools.change("debug_print_cleanup", path=model.parent)
    assert ("[OURS-DEBUG]" in model.read_text(), "[MY-DEBUG]" in model.read_text()) == (True, False)
    assert tools.other_run(port=1).prepare("debug_print_cleanup", path=model.parent).preview.needed
    tools.undo(added)
    assert model.read_text() == ENGINE


def test_a_remover_that_takes_working_code_fails_verification(tools, model, monkeypatch):
    too_much = cleanup.Cleaned(source=ENGINE.replace("    y = x + 1\n", "").encode())
    monkeypatch.setattr(cleanup, "remove_prints", lambda *_, **__: too_much)
    change = tools.staged("debug_print_cleanup", path=model)
    change.apply(tools.context)
    assert not change.verify(tools.context).ok


def test_a_package_is_compared_with_the_record_that_its_installer_wrote(tools, tmp_path):
    installed = distribution("pluggy")
    for folder in {file.parts[0] for file in installed.files}:
        shutil.copytree(installed.locate_file(folder), tmp_path / folder)
    assert tools.probe("diff_read", path=tmp_path / "pluggy")["changed_files"] == []
    (tmp_path / "pluggy/__init__.py").write_text("")
    (tmp_path / "pluggy/py.typed").unlink()
    (tmp_path / "pluggy/mine.py").write_text("")
    files = tools.probe("diff_read", path=tmp_path / "pluggy")["files"]
    assert [(each["path"], each["status"]) for each in files] == [
        ("pluggy/__init__.py", "modified"),
        ("pluggy/mine.py", "added"),
        ("pluggy/py.typed", "deleted"),
    ]


@pytest.mark.slow
def test_sglang_as_installed_is_left_alone_and_a_print_in_it_goes(tools, tmp_path):
    package = shutil.copytree(wheel_source("sglang", "1.0.1") / "sglang/srt", tmp_path / "sglang/srt").parent
    blind = tools.prepare("debug_print_cleanup", path=package).preview
    assert (blind.needed, "neither a git checkout nor a RECORD" in blind.warnings[0]) == (False, True)

    (tmp_path / "sglang-1.0.1.dist-info").mkdir()
    with (tmp_path / "sglang-1.0.1.dist-info/RECORD").open("w") as record:
        for path in package.rglob("*.py"):
            digest = urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode().rstrip("=")
            record.write(f"{path.relative_to(tmp_path)},sha256={digest},{path.stat().st_size}\n")
    untouched = tools.prepare("debug_print_cleanup", path=package).preview
    assert (untouched.needed, untouched.warnings) == (False, [])

    draft = package / "srt/models/llama_eagle3.py"
    installed = draft.read_bytes()
    draft.write_bytes(installed + b'print("[EAGLE3-DEBUG] loaded")\n')
    assert tools.probe("diff_read", path=package)["changed_files"] == ["sglang/srt/models/llama_eagle3.py"]
    tools.change("debug_print_cleanup", path=draft.parent)
    assert draft.read_bytes() == installed


def test_an_import_that_was_committed_stays_though_only_the_print_used_it(tools, checkout):
    checkout.commit("First", {"model.py": "import sys\n" + ENGINE})
    checkout.write({"model.py": PATCHED})
    tools.change("debug_print_cleanup", path=checkout.root, tag="[MY-DEBUG]")
    assert checkout.git("status", "--porcelain") == ""
