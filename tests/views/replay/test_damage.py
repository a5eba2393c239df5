import io
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from orchestrator.transcript import store
from orchestrator.views import page
from orchestrator.views.playback import Playback
from orchestrator.views.retelling import Focus, Retelling
from orchestrator.views.terminal import TerminalView
from tests.support.recordings import TWO_FAULTS, WRONG_LAYERS, lines_of, records_of, stored

FOCUSES = [
    Focus(),
    Focus(changes=True),
    Focus(hypothesis="draft-capped"),
    Focus(hypothesis="wrong-aux-layers"),
]


def survives(folder, lines, focus):
    stored(folder, lines)
    told, drawn = Playback(folder), Playback(folder)
    retelling = Retelling(TerminalView(Console(file=io.StringIO())), told.state, focus)
    retelling.tell(told.advance())
    retelling.close()
    page.render(drawn)
    assert len(told.state.events) == len(drawn.state.events) == len(lines)
    assert not [words for words in told.damage() if "cannot be used" in words]


@pytest.mark.slow
@pytest.mark.parametrize("run", [TWO_FAULTS, WRONG_LAYERS], ids=lambda run: run.name)
def test_every_view_survives_the_loss_of_any_one_line(tmp_path, run):
    lines = lines_of(run)
    for at in range(len(lines)):
        survives(tmp_path, lines[:at] + lines[at + 1 :], Focus())


@pytest.mark.slow
@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([TWO_FAULTS, WRONG_LAYERS]), st.sampled_from(FOCUSES), st.integers(), st.floats(0.4, 0.95)
)
def test_every_view_survives_the_loss_of_many_lines(tmp_path_factory, run, focus, seed, share):
    lines = lines_of(run)
    kept = sorted(random.Random(seed).sample(range(len(lines)), int(share * len(lines))))
    survives(tmp_path_factory.getbasetemp() / "lossy", [lines[at] for at in kept], focus)


def test_a_verdict_survives_the_loss_of_the_hypotheses_that_it_carries_along(tmp_path):
    records = records_of(TWO_FAULTS)
    records[13]["step"]["along"] = ["listed-on-a-lost-line"]
    survives(tmp_path, records, Focus())


@pytest.mark.parametrize("line", [1, 12])
def test_a_damaged_line_is_named_and_the_rest_is_shown(replay, tmp_path, line):
    lines = lines_of(TWO_FAULTS)
    lines[line - 1] = lines[line - 1][:50]
    done = replay(stored(tmp_path, lines))
    assert done.status == 0
    assert f"Line {line} of" in done.err
    assert " 0:13  #60 confirmed" in done.out


def test_lines_that_were_taken_out_are_noticed(replay, tmp_path):
    lines = lines_of(TWO_FAULTS)
    damage = json.loads(replay(stored(tmp_path, lines[:21] + lines[26:]), "--json").out)["damage"]
    assert damage == ["Events are missing from the record: 5, starting with #22."]


def test_a_run_that_died_in_mid_line_is_shown_as_unfinished(replay, tmp_path):
    (tmp_path / store.TRANSCRIPT).write_text("\n".join(lines_of(TWO_FAULTS)[:20])[:-9])
    done = replay(tmp_path)
    assert "is cut short" in done.err
    assert "Unfinished." in done.out
    assert "its state is unknown" in done.out


@pytest.mark.parametrize("field", ["accept_length", "tok_s", "by_position", "workload"])
def test_a_figure_that_is_no_number_is_named(replay, tmp_path, field):
    records = records_of(TWO_FAULTS)
    records[11]["result"][field] = {"not": "a figure"}
    for words in ([], ["--html", tmp_path / "page.html"]):
        done = replay(stored(tmp_path, records), *words)
        assert done.status == 0
        assert "Event #12 is damaged" in done.err


@pytest.mark.parametrize("words", [[], ["--json"], ["--html", "page.html"]])
@pytest.mark.parametrize(
    ("lines", "advice"), [([], "no event"), (["junk"], "no event"), ([{"format": 99}], "Upgrade")]
)
def test_a_file_with_nothing_to_show_is_refused(replay, tmp_path, monkeypatch, words, lines, advice):
    monkeypatch.chdir(tmp_path)
    done = replay(stored(tmp_path, lines), *words)
    assert done.status == 2
    assert advice in done.err
    assert not (tmp_path / "page.html").exists()
