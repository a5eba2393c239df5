"""A report's fix, really pasted into a shell."""

import re
import shlex
import subprocess

import pytest

from orchestrator.lab import processes
from orchestrator.lab.lab import READY_LINE, wait_for_line
from orchestrator.ledger.fold import fold_all
from orchestrator.transcript.store import Reader
from orchestrator.views import launches, patches
from orchestrator.views.summary import summarize
from orchestrator_tools.files.rewrite import Edit, unified_diff
from orchestrator_tools.values.typed_launch import typed_launch
from tests.support.recordings import WRONG_LAYERS, records_of, stored
from tests.support.running import as_json, run_playbook


def paste(text, cwd):
    done = subprocess.run(["bash", "-e"], input=text.encode(), cwd=cwd, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def blocks_of_the_fix(report):
    [section] = re.findall(r"(?s)\n## The fix, which is not in force\n(.*?)\n## ", report)
    return re.findall(r"(?s)```\w+\n(.*?)```", section)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["dead-methods", "wrong-layers"])  # an edit; a copy that is deleted
def test_a_fix_that_was_put_back_cures_when_pasted_and_can_be_undone(tmp_path, make_lab, scenario):
    lab = make_lab(scenario)
    words = ["low_accept_length", "--lab", lab.folder, "--var", "max_slowdown=1"]
    result, _ = run_playbook(tmp_path, *words, "--restore")
    found = lab.snapshot()
    flags, edit, launch, launch_as_found = blocks_of_the_fix(result["report"])
    assert flags.startswith("- --speculative-")

    paste(edit, tmp_path)
    processes.stop_all(lab.folder)
    shell = {name: value for name, value in found.env.items() if f" {name}=" not in launch}
    log = tmp_path / "pasted.log"
    assert wait_for_line(processes.start(["bash", "-c", launch], shell, tmp_path, log), log, READY_LINE, 120)
    measured = as_json(tmp_path, "tool", "benchmark", "--lab", lab.folder)
    assert measured["result"]["accept_length"] > 2 > result["before"]

    paste(edit[edit.index("git -C") :].replace(" apply ", " apply -R ", 1), tmp_path)
    assert lab.snapshot().files == found.files
    assert launch_as_found.rstrip().endswith(shlex.join(found.argv))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\n\n", b"a\nc\n\n"),
        (b"a\nb", b"a\nc"),
        (b"a\r\nb\r\n", b"a\r\nc\r\n"),
        (b"END\n\x0c\n-- /x\n$(false) `false`\n", b"END\n\x0c\n++ /x\n$(false) `false`\n"),
        (None, b"new\n"),
        (b"old\n", None),
    ],
    ids=["blank end", "no newline", "CRLF", "like a header", "added", "deleted"],
)
@pytest.mark.parametrize("place", ["checkout", "its subfolder", "no checkout"])
def test_git_applies_a_recorded_diff(tmp_path, before, after, place):
    file = tmp_path / "it's python" / "a b.py"
    file.parent.mkdir()
    if before is not None:
        file.write_bytes(before)
    if place != "no checkout":
        subprocess.run(["git", "init", "-q", tmp_path], check=True)
    roots = [str(tmp_path)] if place == "checkout" else []
    patch = patches.relative(unified_diff(Edit(str(file), before, after)), roots)
    paste(patch.command, "/")
    assert (file.read_bytes() if file.exists() else None) == after


def test_a_diff_that_was_cut_short_is_not_offered_as_a_patch(tmp_path):
    def edits_of(records):
        return summarize(fold_all(Reader(stored(tmp_path, records)).read())).fixes[0].edits

    records = records_of(WRONG_LAYERS)
    assert [edit.language for edit in edits_of(records)] == ["diff"]
    for record in records:
        if record["type"] == "prepared" and record["call"]["tool"] == "model_copy":
            record["preview"]["diff"] += "\n[capped: 9 more characters]"
    [edit] = edits_of(records)
    assert edit.text.startswith("orchestrator tool model_copy")


def test_launches_differ_by_whole_flags_and_variables():
    shared = ["serve", "m", "--top-k", "-1", "--json", '{"a": 1}']
    before = typed_launch("", {"A": "1", "B": "x y"}, [*shared, "--ids", "1", "2", "--gone"])
    after = typed_launch("", {"A": "1", "C": "3"}, [*shared, "--ids", "1", "3", "--new=4"])
    changed = launches.differences(before, after)
    assert changed == [
        ("B", "B='x y'", None),
        ("--ids", "--ids 1 2", "--ids 1 3"),
        ("--gone", "--gone", None),
        ("C", None, "C=3"),
        ("--new", None, "--new=4"),
    ]
    assert launches.inherited_variables(after, changed) == ["A=1"]


@pytest.mark.parametrize(("context", "needs_option"), [("", True), (" done\n", False)])
def test_only_a_diff_without_context_needs_unidiff_zero_however_many_flags_it_has(context, needs_option):
    diff = f"--- a/s\n+++ b/s\n@@ -1 +1 @@\n-serve {'--flag ' * 40}\n+serve\n{context}"
    assert ("--unidiff-zero" in patches.Patch("/srv", diff).command) == needs_option
