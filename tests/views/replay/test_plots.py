"""The page's plots in real Chromium. Each must be readable with nothing else on the screen."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import measured_8b
from tests.support.browsing import PHONE, middle
from tests.support.recordings import (
    BISECTION,
    DOCTOR,
    LATENCY,
    RECALL,
    SEARCH,
    START,
    SWEEP,
    WRONG_LAYERS,
    stored,
)
from tests.support.running import as_json

pytestmark = pytest.mark.slow


def test_samples_stand_on_one_scale_with_the_threshold_and_numbered_positions(open_page):
    page = open_page(WRONG_LAYERS)
    expect(page.locator(".strip .dot")).to_have_count(4 * 8)
    a, b, a_again, _ = map(middle, page.locator("#samples .strip .mean").all())
    threshold = middle(page.locator("#samples .strip .threshold").first)
    assert a == pytest.approx(a_again, abs=3)
    assert a < threshold < b
    assert threshold == pytest.approx(
        middle(page.locator("#samples .axis").get_by_text("2", exact=True)), abs=2
    )
    expect(page.locator("#samples .legend")).to_contain_text("healthy from 2.00")
    positions = page.locator(".positions").first.locator("span")
    expect(positions).to_have_text([re.compile(rf"^{number}: \d+%$") for number in (1, 2, 3, 4)])
    page.get_by_role("button", name="tok/s").click()
    expect(page.locator(".sample b.value")).to_have_text(["286", "583", "276", "596"])


def test_a_sweep_marks_its_winner_and_draws_the_reference(open_page):
    sweep = open_page(SWEEP).locator(".sweep")
    expect(sweep.locator(".marked")).to_have_text(re.compile("depth 4 the winner.*580"))
    expect(sweep.locator(".legend")).to_have_text(re.compile("healthy from 482.*reference 536"))
    bar = sweep.locator(".marked .fill").bounding_box()
    reference = middle(sweep.locator(".marked .reference"))
    assert (reference - bar["x"]) / bar["width"] == pytest.approx(536 / 580, abs=0.01)


def test_a_bisection_shows_who_was_out_the_deciding_trial_and_the_culprit(open_page):
    page = open_page(BISECTION)
    page.get_by_role("link", name="Bisection: see its 6 measurements").click()
    plot = page.locator(".bisect")
    expect(plot).to_be_in_viewport()
    rows = plot.locator(".arm:not(.head)")
    assert [row.locator(".out").count() for row in rows.all()] == [0, 7, 3, 5, 6, 1]
    expect(rows.last).to_have_text(re.compile("without 2d8b5262.*the deciding trial.*100%"))
    expect(rows.last.locator(".out.culprit")).to_have_count(1)
    expect(plot.locator("li.culprit")).to_contain_text("2d8b5262 Use a fixed-size page table")
    expect(page.locator("#measurements")).not_to_contain_text("as far as")


@pytest.mark.parametrize("run", [SEARCH, START], ids=lambda run: run.name)
def test_a_search_is_drawn_from_all_suspects_down_to_one(open_page, run):
    page = open_page(run)
    plot = page.locator(".search")
    culprit = page.locator(".cause").get_by_text("Culprit: ").text_content().removeprefix("Culprit: ")
    expect(plot.locator("li.culprit")).to_contain_text(culprit)
    taken_out = [row.locator(".out").count() for row in plot.locator(".arm:not(.head)").all()]
    assert taken_out[0] == 0 and taken_out[1] >= 12
    expect(plot.locator(".marked .out")).to_have_class(["out culprit"])


def test_a_recall_grid_has_a_legend_and_marks_the_cells_that_make_the_figure(open_page):
    grid = open_page(RECALL).locator(".recall").first
    expect(grid.locator("h3")).to_contain_text("Recall 0%")
    expect(grid).to_contain_text(re.compile(r"the figure counts 0 of \d+ codes"))
    expect(grid.locator(".legend")).to_have_text(re.compile("all recalled.*some.*none.*the figure counts"))
    assert {text[:2] for text in grid.locator("td.counts").all_text_contents()} == {"0/"}
    assert grid.locator("td.all").count() > 0


def test_on_a_phone_the_recall_tables_keep_their_columns(open_page):
    page = open_page(RECALL, viewport=PHONE)
    for cell in page.locator(".recall").first.locator("td:not(:empty)").all():
        assert cell.evaluate("each => each.scrollWidth <= each.clientWidth && each.clientHeight < 35")
    page.get_by_text("Codes recalled, as found").click()
    table = page.locator("#notes pre").first
    lines = table.evaluate("each => each.scrollHeight / parseFloat(getComputedStyle(each).lineHeight)")
    assert lines < len(table.text_content().splitlines()) + 2


def test_latency_is_split_into_queue_and_prefill_with_units(open_page):
    page = open_page(LATENCY)
    rows = page.locator(".latency .arm:not(.head)")
    expect(rows).to_contain_text(["cold prompts", "a conversation", "4 clients"])
    expect(rows.locator(".value")).to_have_text([re.compile(r"^\d+ ms$")] * 3)
    expect(page.locator(".latency .legend")).to_contain_text("in the queue")
    expect(page.locator(".figures")).to_have_text(re.compile(r"time to first token\s+[\d.]*[1-9]\d* s"))
    expect(page.locator("#samples .axis span").last).to_have_text(re.compile(r"\d s$"))


def test_a_check_up_shows_all_that_it_looked_at_by_result(open_page):
    page = open_page(DOCTOR)
    expect(page.locator("#checkup")).to_be_in_viewport()
    expect(page.locator(".tile.fault")).to_contain_text(["eagle3-run-as-eagle"])
    assert page.locator(".tile.fine").count() > 3
    expect(page.locator(".cause .code").first).to_contain_text("orchestrator run low_accept_length")
    expect(page.locator(".latency")).to_have_count(1)


def test_a_server_with_no_draft_has_no_accept_length(open_page):
    page = open_page(SWEEP)
    page.get_by_role("button", name="accept length").click()
    expect(page.locator("#samples")).to_contain_text("depth 2")
    expect(page.locator("#samples")).not_to_contain_text("speculation off")


def test_a_comparison_plots_its_divergence_by_position_and_lists_what_differs(open_page, make_lab, tmp_path):
    lab, good = make_lab("healthy"), make_lab("healthy")
    change = json.dumps({"set": {"--json-model-override-args": {"index_topk": 64}}})
    as_json(tmp_path, "tool", "server_restart", "--args", change, "--lab", lab.folder)
    result = as_json(tmp_path, "doctor", "--lab", lab.folder, "--against", good.port)
    page = open_page(Path(result["transcript"]).parent)

    rows = page.locator(".divergence .positions-row")
    expect(rows).to_have_count(6)
    bars = rows.last.locator("i.cached")
    tallest = max(bar.bounding_box()["height"] for bar in bars.all())
    assert tallest > rows.last.locator(".bars").bounding_box()["height"] / 2  # the line is half way up
    assert middle(bars.first) < middle(bars.last) < middle(rows.last.locator("i.written").first)
    expect(page.locator(".differences tr").filter(has_text="override-args.index_topk")).to_contain_text(
        "64none"
    )


def test_the_error_by_layer_marks_the_module_that_is_off(open_page, tmp_path):
    by_layer = [
        {"module": "attention", "line": 0.001, "layers": [0, 1, 2], "values": [1e-6, 1e-6, 1e-6]},
        {"module": "MLP", "line": 0.001, "layers": [0, 1, 2], "values": [1e-6, 0.2, 1e-6]},
    ]
    result = {"summary": "The first jump is in layer 1's MLP.", "by_layer": by_layer}
    records = [
        {"type": "started", "run": "layers", "mode": "tool", "consent": "yes", "seq": 1},
        {"type": "probed", "call": {"tool": "layer_compare"}, "result": result, "seq": 2},
    ]
    plot = open_page(stored(tmp_path / "run", records)).locator(".layers")
    expect(plot).to_contain_text("layer 1's MLP")
    expect(plot.locator(".bars .off")).to_have_count(1)
    row = plot.locator(".positions-row").last
    off, line, sound = (row.locator(each).first.bounding_box() for each in (".off", ".limit", ".cached"))
    assert off["y"] < line["y"] < sound["y"]
    assert sound["x"] < off["x"] < row.locator(".cached").last.bounding_box()["x"]


def test_a_check_up_draws_its_share_of_the_ceiling_and_marks_the_cliff(open_page, tmp_path):
    batches = measured_8b.curve(graphs_up_to=4)
    page = open_page(measured_8b.recorded_check_up(tmp_path / "run", 114, batches=batches))
    share = page.locator("#ceiling .share")
    expect(share.locator(".value")).to_have_text("36%")
    bar, strip = (share.locator(each).bounding_box() for each in (".strip .fill", ".strip"))
    assert bar["width"] / strip["width"] == pytest.approx(0.357, abs=0.01)
    assert share.locator(".strip .threshold").bounding_box()["x"] > bar["x"] + bar["width"]
    expect(page.locator("#ceiling .curve .arm", has_text="cliff")).to_contain_text("8 requests")
