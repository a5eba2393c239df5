"""In cases/cleanup.txt, a line starts with - if it goes, + if it comes and ! if it is left and reported."""

import re
from pathlib import Path

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.cleanup import remove_prints
from orchestrator_tools.pysource.cleanup_check import cleanup_problem
from orchestrator_tools.pysource.vocabulary import MARKER
from tests.support.saved_as import SAVED_AS

TAG = "[T-DEBUG]"
TEXT = (Path(__file__).parent / "cases" / "cleanup.txt").read_text(encoding="utf-8")
CASES = {case.splitlines()[0]: case.splitlines()[1:] for case in TEXT.split("## ")[1:]}


def without(lines, sign):
    return "".join(line[2:] + "\n" for line in lines if not line.startswith(sign))


def verified(source, *, tag=TAG, original=None):
    cleaned = remove_prints(source, tag=tag, original=original)
    left = [each.line for each in cleaned.left]
    assert cleanup_problem(source, cleaned.source, tag=tag, original=original, left=left) is None
    return cleaned


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", CASES)
def test_only_the_debugging_goes(name, saved_as):
    lines, save = CASES[name], SAVED_AS[saved_as]
    cleaned = verified(save(without(lines, "+")))
    assert cleaned.source == save(without(lines, "-"))
    assert [each.text for each in cleaned.left] == [
        line[2:].strip() for line in lines if line.startswith("!")
    ]


def test_the_result_names_lines_before_for_the_removed_and_after_for_the_left():
    cleaned = verified(b'x = []\nprint("[T-DEBUG]")\nprint("[T-DEBUG]", x.pop())\nsay("[T-DEBUG]")\n')
    assert [(each.line, each.text) for each in cleaned.removed] == [(2, 'print("[T-DEBUG]")')]
    assert [(each.line, each.reason) for each in cleaned.left] == [
        (2, "`x.pop()` may have a side effect"),
        (3, "it is not a plain print or logger call"),
    ]


ENGINE = b"""import os
def forward(x):
    size = len(x)
    print("[DEBUG] the engine's own")
"""


def test_without_a_tag_only_marked_prints_that_are_new_go():
    added = b"""    print("a new feature")
    print("DEBUG", size, os.getpid())
    print(x)  # debug
    logger.info("[dbg] %s", x)
"""
    edited = b"import logging\nlogger = logging.getLogger()\n" + ENGINE + added
    assert verified(edited, tag=None, original=ENGINE).source == ENGINE + b'    print("a new feature")\n'


def test_without_a_tag_or_an_original_prints_are_only_reported():
    cleaned = verified(ENGINE, tag=None)
    assert cleaned.source == ENGINE
    assert "no original" in cleaned.left[0].reason


def test_in_a_new_file_every_marked_print_goes():
    assert b"DEBUG" not in verified(ENGINE, tag=None, original=b"").source


def test_a_tag_also_takes_committed_prints_with_their_guards():
    source = without(CASES["a global flag"], "+").encode()
    assert verified(source, original=source).source == b"def forward(x):\n    return x\n"


@pytest.mark.parametrize(
    "line", ['print("[EAGLE3_DEBUG]")', "print(f'\\n== DEBUG {x}')", 'log.info("debug: x")']
)
def test_the_marker_finds_debug_prints(line):
    assert re.search(MARKER, line)


@pytest.mark.parametrize("line", ["level = logging.DEBUG", 'getenv("SGLANG_DEBUG")', 'logger.debug("step")'])
def test_the_marker_passes_over_ordinary_code(line):
    assert not re.search(MARKER, line)


@pytest.mark.parametrize(
    ("source", "tag"), [(b"def f(:\n", TAG), (b"x = '\xff'\n", TAG), (b"\0", TAG), (b"", " ")]
)
def test_broken_source_and_an_empty_tag_are_refused(source, tag):
    with pytest.raises(ToolError):
        remove_prints(source, tag=tag, original=None)


def test_an_empty_file_is_clean():
    assert verified(b"").source == b""


def test_a_new_import_that_may_patch_something_stays():
    kept = b"import site_patches\n" + ENGINE
    added = b'    print("[DEBUG]", site_patches.VERSION)\n'
    assert verified(kept + added, tag=None, original=ENGINE).source == kept
    assert "side effect" in cleanup_problem(kept + added, ENGINE, tag=None, original=ENGINE, left=[])
