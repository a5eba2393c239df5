import runpy
import subprocess
import sys

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.files.rewrite import digest

MODEL = """from pkg.base import Base


class Model(Base):
    def forward(self):
        return 1


def helper():
    pass
    def capture(self):
        return 2
"""
READER = """
import os, runpy, sys, time
seen = set()
print(flush=True)
while not os.path.exists(sys.argv[2]):
    module = runpy.run_path(sys.argv[1])
    assert module["first"] == module["last"]
    seen.add(module["last"])
    time.sleep(0.0005)
print(len(seen))
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/base.py").write_text("class Base:\n    def load(self): ...\n")
    (tmp_path / "pkg/model.py").write_text(MODEL)
    (tmp_path / "pkg/foreign.py").write_text("import elsewhere\nclass Foreign(elsewhere.Base): ...\n")
    return tmp_path / "pkg"


def test_an_outline_gives_lines(tools, package):
    outline = tools.probe("python_outline", path=package / "model.py")["definitions"]
    assert [(each["name"], each["start"], each["end"]) for each in outline[:2]] == [
        ("Model", 4, 6),
        ("Model.forward", 5, 6),
    ]


def test_a_class_is_found_in_a_folder_and_checked(tools, package):
    checked = tools.probe(
        "python_check", path=package, class_name="Model", methods=["forward", "load", "capture", "x"]
    )
    assert [each["status"] for each in checked["methods"]] == ["defined", "inherited", "dead", "missing"]
    assert (checked["path"], checked["lacking"]) == (str(package / "model.py"), ["capture", "x"])
    assert tools.probe("python_check", path=package, class_name="Foreign", methods=["x"])["lacking"] is None


def test_a_class_that_is_nowhere_or_in_two_files_is_an_error(tools, package):
    with pytest.raises(ToolError, match="No file under"):
        tools.probe("python_check", path=package, class_name="Mode", methods=["x"])
    (package / "copy.py").write_text(MODEL)
    with pytest.raises(ToolError, match="Several files"):
        tools.probe("python_check", path=package, class_name="Model", methods=["x"])


def test_a_dead_method_is_moved_and_a_missing_one_inserted(tools, package):
    where = {"path": package / "model.py", "class_name": "Model"}
    moved = tools.change("python_add_method", **where, name="capture")
    added = tools.change("python_add_method", **where, name="x", code="def x(self):\n    return 3\n")
    assert tools.probe("python_check", **where, methods=["capture", "x"])["lacking"] == []
    assert not tools.prepare("python_add_method", **where, name="capture").preview.needed
    tools.undo(added)
    tools.undo(moved)
    assert (package / "model.py").read_text() == MODEL


def test_a_wrapper_delegates_with_no_code_given_and_a_model_that_captures_nothing_is_refused(tools, package):
    (package / "wrapper.py").write_text(
        "class Inner:\n    def __init__(self): self.lm_head = 1\n    def a(self, x): return x\n"
        "    def b(self): return 2\n\nclass Outer:\n    def __init__(self): self.text = Inner()\n"
    )
    where = {"path": package / "wrapper.py", "class_name": "Outer"}
    assert tools.probe("python_check", **where, methods=["a", "b"])["cannot_add"] is None
    tools.change("python_add_method", **where, name=["a", "b"])
    outer = runpy.run_path(package / "wrapper.py")["Outer"]()
    assert (outer.a(1), outer.b()) == (1, 2)

    checked = tools.probe("python_check", **where, methods=["set_eagle3_layers_to_capture"])
    assert (checked["captures"], "captures no hidden states" in checked["cannot_add"]) == (False, True)
    with pytest.raises(ToolError, match="captures no hidden states"):
        tools.prepare("python_add_method", **where, name=checked["lacking"])


@pytest.mark.slow
def test_a_reader_importing_during_a_thousand_edits_never_sees_half_a_file(tools, tmp_path):
    def version(number):
        return f"first = {number}\n#{'x' * 20_000}\nlast = {number}\n".encode()

    module, stop = tmp_path / "module.py", tmp_path / "stop"
    module.write_bytes(version(0))
    with subprocess.Popen([sys.executable, "-c", READER, module, stop], stdout=subprocess.PIPE) as reader:
        try:
            reader.stdout.readline()
            for number in range(1000):  # every edit of a file ends in this one operation
                tools.context.host.replace(str(module), version(number + 1), expect=digest(version(number)))
        finally:
            stop.touch()
        versions_seen = reader.stdout.read()
    assert reader.returncode == 0
    assert int(versions_seen) > 10
