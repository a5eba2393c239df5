"""The page in real Chromium. Every test also fails on a console error or a network request."""

import re

import pytest
from playwright.sync_api import expect

from orchestrator.doctor.report import report
from orchestrator.ledger.fold import fold_all
from orchestrator.transcript.store import Reader
from orchestrator.views.narration import LAB_NOTICE
from orchestrator.views.sections import sections, why
from orchestrator.views.summary import summarize
from orchestrator.views.text import printable
from tests.support.browsing import PHONE, at_step, copied, middle
from tests.support.recordings import (
    DOCTOR,
    EVERY_RUN,
    HEALTHY,
    HOSTILE,
    RECALL,
    RESTORED,
    SEARCH,
    START,
    TWO_FAULTS,
    WRONG_LAYERS,
    lines_of,
    long_run,
    on_an_h200,
    records_of,
    stored,
)

pytestmark = pytest.mark.slow
BOARD = """() => Object.fromEntries([...document.querySelectorAll(".hypothesis")].map(
  (each) => [each.firstChild.textContent, each.classList[1].slice(3)]))"""


@pytest.mark.parametrize(("run", "figures"), [(TWO_FAULTS, "1.03 → 2.67"), (WRONG_LAYERS, "1.35 → 2.87")])
def test_the_first_screen_has_the_verdict_the_figures_the_fix_and_what_is_left(open_page, run, figures):
    page = open_page(run)
    first_screen = {
        "h1": "Fixed.",
        ".figures": figures,
        ".lab": "This is the lab",
        "#left": "part of the fix",
    }
    for selector, words in (first_screen | {".fix > .code >> nth=0": "--speculative-"}).items():
        expect(page.locator(selector)).to_contain_text(words)
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.9)


def test_a_fix_leads_with_its_flags_and_is_copied_whole(open_page):
    page, state = open_page(WRONG_LAYERS), fold_all(Reader(WRONG_LAYERS).read())
    flags, edit, launch = page.locator(".fix .code").all()
    expect(flags.locator(".added")).to_contain_text("--speculative-draft-model-path")
    assert copied(page, edit) == summarize(state).fixes[0].edits[0].text
    expect(launch.locator(".changed")).to_contain_text("--speculative-draft-model-path")
    assert copied(page, launch) == state.subject.command
    variables = launch.locator(".inherited")
    folded = variables.bounding_box()["width"]
    variables.click()
    assert "PYTHONPATH=" in variables.text_content() and variables.bounding_box()["width"] > 2 * folded
    assert copied(page, page.locator("#undo .code")) == f"orchestrator undo {state.started.run}"


def test_a_fix_that_was_put_back_is_one_whole_launch_with_the_way_back(open_page):
    page = open_page(RESTORED)
    expect(page.locator(".fix h2")).to_have_text(["The fix, which is not in force"])
    launch = page.locator(".fix .code:has(.sh):visible")
    assert re.search("EAGLE3.*--speculative-num-steps 3", copied(page, launch))
    page.get_by_text("To undo it").click()
    assert "EAGLE " in copied(page, page.locator(".fix details .code"))
    expect(page.locator("#undo")).to_have_count(0)


@pytest.mark.parametrize("run", EVERY_RUN, ids=lambda run: run.name)
def test_every_run_opens_with_all_that_its_report_says(open_page, run):
    page, summary = open_page(run), summarize(fold_all(Reader(run).read()))
    said = " ".join(" ".join(page.locator("#verdict, #verdicts").all_text_contents()).split())
    wanted = [*summary.notes, summary.lasting, *(why(each) for each in summary.hypotheses if not each.cause)]
    for section in sections(summary):
        wanted += [part for part in section.parts if isinstance(part, str) and section.title != "Fine"]
    wanted = [" ".join(re.sub(r" \(events? #.*", "", words.partition("\n")[0]).split()) for words in wanted]
    assert [words for words in wanted if words.rstrip(":") not in said and words != LAB_NOTICE] == []
    assert page.locator(".verdict").count() == len(summary.hypotheses)
    page.evaluate("run.events.forEach((_, step) => { moveTo(step); show(); showDetail(step, true); })")


def test_a_ruled_out_claim_is_not_worded_as_a_fact_and_has_its_deciding_value(open_page):
    page = open_page(HEALTHY)
    for place in (".verdict", ".hypothesis"):
        entry = page.locator(place, has_text="draft-for-another-target")
        expect(entry).to_contain_text(re.compile(r"The first drafted token is accepted \d+% of the time"))
        expect(entry).to_contain_text("Not this: The draft was made for a different target model.")
    expect(page.locator("#verdicts")).not_to_contain_text("`")


def test_the_final_verdicts_stay_while_the_scrubber_moves(open_page):
    page = open_page(TWO_FAULTS)
    final = page.locator("#verdicts").text_content()
    page.locator("#scrubber").fill("0")
    at_step(page, 1)
    expect(page.locator("#board .hypothesis")).to_have_count(0)
    assert "confirmed" in final and page.locator("#verdicts").text_content() == final


def test_the_first_screen_is_true_of_a_healthy_run_a_start_and_recall(open_page):
    page = open_page(HEALTHY)
    expect(page.locator("#findings")).to_have_text("What was found")
    expect(page.locator(".fix, #undo")).to_have_count(0)
    expect(open_page(START).locator(".figures")).to_have_text("started no → yes")
    expect(open_page(RECALL).locator(".figures")).to_have_text("recall 0% → 100%")


def test_each_case_has_its_own_verdicts_board_and_figures(open_page, two_cases):
    page = open_page(two_cases)
    expect(page.locator("#verdicts .case")).to_contain_text(["mean time to first token", "accept length"])
    expect(page.locator(".earlier")).to_contain_text("Earlier, accept length: Healthy")
    assert "prefix-cache-off" in page.evaluate(BOARD) and "draft-capped" not in page.evaluate(BOARD)
    expect(page.locator(".sample b.value")).to_have_text([re.compile(r" s$")])
    page.evaluate("select(run.caseStarts[1] - 1)")
    expect(page.locator("#board")).to_contain_text("draft-capped")
    expect(page.locator("#board")).not_to_contain_text("prefix-cache-off")


def test_what_a_probe_proved_is_not_called_suspected(open_page):
    page = open_page(TWO_FAULTS, "#step-13")
    expect(page.locator(".hypothesis", has_text="eagle3-run-as-eagle").locator(".status")).to_have_text(
        "proved"
    )
    expect(page.locator("#detail .told").first).to_contain_text("proved")


def test_the_first_screen_needs_no_script(browser, replay, tmp_path):
    replay(TWO_FAULTS, "--html", tmp_path / "page.html")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator(".fix")).to_contain_text("EAGLE3")
        expect(page.locator("#timeline")).to_be_hidden()


def test_the_clean_up_is_seen_during_the_start_of_the_server(open_page):
    page = open_page(TWO_FAULTS)
    clean_up = page.locator(".span.change[title^='Remove debug prints']")
    inner, outer = clean_up.bounding_box(), page.locator(".span.change[title*='EAGLE3']").bounding_box()
    assert outer["x"] < inner["x"] < inner["x"] + inner["width"] < outer["x"] + outer["width"]
    assert inner["y"] > outer["y"] + outer["height"]
    clean_up.click()
    at_step(page, 26)


def test_each_step_shows_the_board_as_the_ledger_had_it(open_page):
    page, events = open_page(TWO_FAULTS), Reader(TWO_FAULTS).read()
    for seq in (64, 9, 10, 13, 40, 41, 42, 60, 12):
        page.evaluate(f"select({seq - 1})")
        at_step(page, seq)
        hypotheses = fold_all(events[:seq]).case.hypotheses
        assert page.evaluate(BOARD) == {id: each.status for id, each in hypotheses.items()}


def test_the_scrubber_agrees_with_the_time_axis_and_the_address_follows(open_page):
    page = open_page(TWO_FAULTS)
    assert "#" not in page.url
    scrubber, tick = page.locator("#scrubber"), page.locator("#lanes .axis").get_by_text("10 s", exact=True)
    scrubber.scroll_into_view_if_needed()
    page.mouse.click(middle(tick), scrubber.bounding_box()["y"] + 12)
    events = Reader(TWO_FAULTS).read()
    nearest = min(events, key=lambda event: abs(event.time - events[0].time - 10))
    page.wait_for_url(re.compile(r"#step-\d+$"))
    shown = events[int(page.url.rpartition("-")[2]) - 1]
    assert shown.time == pytest.approx(nearest.time, abs=0.1)
    at_step(page, shown.seq)
    box, share = scrubber.bounding_box(), scrubber.evaluate("each => each.value / each.max")
    thumb = box["x"] + 8 + share * (box["width"] - 16)
    assert middle(page.locator(".playhead")) == pytest.approx(thumb, abs=1.5)
    page.reload()
    at_step(page, shown.seq)


def test_a_status_links_to_its_evidence_and_a_link_opens_its_step(open_page):
    page = open_page(TWO_FAULTS, "#step-41")
    at_step(page, 41)
    page.locator(".is-confirmed").get_by_role("link", name="#32").click()
    expect(page.locator("#detail")).to_contain_text("accept length 1.72")
    expect(page.locator("#detail")).to_be_in_viewport()
    page.go_back()
    at_step(page, 41)


def test_a_change_opens_with_its_diff_approval_and_verification(open_page):
    page = open_page(TWO_FAULTS)
    page.locator("#left").get_by_text("Remove debug prints").click()
    change = page.locator("#change-c21")
    for words in ("-import sys", "the lab needs no consent", "Read back and checked 2 files."):
        expect(change).to_contain_text(words)
    expect(change.locator(".removed").first).to_be_in_viewport()


def test_an_evidence_link_marks_the_value_that_its_sentence_quotes(open_page):
    page = open_page(TWO_FAULTS)
    page.locator(".cause").get_by_role("link", name="#32").first.click()
    expect(page.locator(".field:has(.deciding)")).to_have_text([re.compile(r"accept_length1\.72\d*")])
    expect(page.locator(".deciding")).to_be_in_viewport()
    page.keyboard.press("j")
    expect(page.locator(".deciding")).to_have_count(0)


def test_a_check_up_opens_on_its_faults_each_with_its_evidence(open_page, tmp_path):
    run = stored(tmp_path / "run", on_an_h200("pinned"))
    page, faults = open_page(run), report(fold_all(Reader(run).read())).faults
    assert len(faults) > 1 and "null" not in page.locator("#detail").text_content()
    for fault in faults:
        expect(page.locator("#detail")).to_contain_text(fault.claim)
        expect(page.locator("#board")).to_contain_text(fault.evidence)
    for fault in faults:
        page.locator("#checkup").get_by_role("link", name=fault.id).click()
        expect(page.locator(f"#finding-{fault.id} h3")).to_be_in_viewport()
        page.locator(f"#finding-{fault.id} .cite").first.click()
        at_step(page, fault.events[0])
        page.locator("#search").fill(fault.id)
        expect(page.locator(".row", has_text="check-up")).to_have_count(1)
        page.locator("#search").fill("")


def test_a_change_that_failed_says_so_and_is_listed_as_still_there(open_page, tmp_path):
    *before, verified = records_of(TWO_FAULTS)[:30]
    failed = verified | {"check": {"ok": False, "detail": "The server died while starting."}}
    page = open_page(stored(tmp_path / "run", [*before, failed]))
    expect(page.locator(".span.failed")).to_have_count(1)
    page.locator("#left").get_by_text("Restart the server").click()
    expect(page.locator("#change-c15")).to_contain_text("FAILEDThe server died while starting.")
    expect(page.locator("#change-c15")).to_be_in_viewport()


def test_a_chat_shows_its_words_its_recall_grid_and_its_declined_change(open_page, chat_run):
    page = open_page(chat_run, "#change-c7")
    expect(page.locator(".lab")).to_have_count(0)
    expect(page.locator(".recall td")).to_have_text(["1/1", "1/1", "0/1", "1/1"])
    expect(page.locator("#lanes")).to_contain_text("pauses left out")
    change = page.locator("#change-c7")
    expect(change).to_contain_text("not on a Friday")
    assert copied(page, change).endswith("-old\r\n+new\r\n")
    page.locator("#search").fill("later version")
    expect(page.locator(".row")).to_have_text(["#11sangfrom a later version"])


def test_search_and_stepping_work_from_the_keyboard(open_page):
    page = open_page(TWO_FAULTS)
    page.keyboard.type("/_DEBUG_hidden")  # only inside results and a diff
    expect(page.locator("#found")).to_contain_text("match")
    page.keyboard.press("Enter")
    expect(page.locator("#detail mark").first).to_have_text("_debug_hidden")
    expect(page.locator("#detail mark").first).to_be_in_viewport()
    expect(page.locator(".row.current mark").first).to_be_in_viewport()
    page.locator("#search").fill("owns port")
    at_step(page, 30)
    page.keyboard.press("Escape")
    for key, seq in (("j", 49), ("k", 30)):
        page.keyboard.press(key)
        at_step(page, seq)
    page.locator("#scrubber").press("ArrowRight")
    at_step(page, 31)


@pytest.mark.parametrize(
    "sought", ["min_accept_length", "by_position", "eagle3 --spec", "(", "max_positions"]
)
def test_every_match_is_revealed_however_deep_it_lies(open_page, sought):
    page = open_page(TWO_FAULTS, "#step-1")
    page.locator("#search").fill(sought)
    matches = page.evaluate("listed.map((step) => run.events[step].seq)")
    for seq in matches[:3]:
        page.evaluate(f"select({seq - 1})")
        at_step(page, seq)
        expect(page.locator("#detail mark").first).to_be_in_viewport()
    assert matches


def test_markup_and_escape_sequences_stay_text_everywhere(open_page, hostile_run, chat_run):
    places = {
        hostile_run: (
            "#step-60",
            ["#verdict", ".fix", "#left", "#lanes", "#detail", "#board", "#change-list"],
        ),
        chat_run: ("#step-6", [".words", "#rows", "#detail"]),
    }
    for run, (fragment, selectors) in places.items():
        page = open_page(run, fragment)
        for selector in selectors:
            expect(page.locator(selector)).to_contain_text(printable(HOSTILE))
        page.evaluate("run.events.forEach((_, step) => { select(step); show(); showDetail(step, true); })")
        assert page.evaluate("[window.pwned, document.images.length, document.scripts.length]") == [
            None,
            0,
            2,
        ]
        assert not {"\x1b", "\u202e"} & set(page.locator("main").text_content())


def test_the_policy_would_stop_what_escaping_let_through(open_page):
    page = open_page(TWO_FAULTS)
    markup = "() => { try { document.body.innerHTML = '<b>'; } catch { return 'refused'; } }"
    assert page.evaluate(markup) == "refused"
    fetching = """() => new Promise((resolve) => {
      addEventListener("securitypolicyviolation", ({effectiveDirective: what}) =>
        what === "connect-src" && resolve(true));
      fetch("data:,x").then(() => resolve(false), () => {});
    })"""
    assert page.evaluate(fetching)
    page.goto("about:blank")
    page.trouble.clear()


def test_it_follows_the_dark_setting_and_the_switch(open_page):
    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 99

    page = open_page(TWO_FAULTS)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.locator("#theme").click()
    assert not is_dark()
    page.emulate_media(color_scheme="light")


def test_a_phone_needs_no_sideways_scrolling(open_page, hostile_run):
    for run in (WRONG_LAYERS, hostile_run, SEARCH, RECALL, DOCTOR):
        page = open_page(run, viewport=PHONE)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_phone_steps_with_buttons_beside_the_step(open_page):
    page = open_page(TWO_FAULTS, "#step-12", PHONE)
    for name, seq in (("Next step", 13), ("Previous step", 12)):
        expect(page.get_by_role("button", name=name)).to_be_in_viewport()
        page.get_by_role("button", name=name).click()
        at_step(page, seq)
        expect(page.locator("#detail .told").first).to_be_in_viewport()


@pytest.mark.parametrize("kept", [slice(1), slice(19), slice(16, None)], ids=["begun", "cut", "headless"])
def test_a_damaged_record_says_so_and_still_opens(open_page, tmp_path, kept):
    lines = lines_of(TWO_FAULTS)[kept]
    page = open_page(stored(tmp_path / "run", [*lines, "junk"]))
    expect(page.get_by_role("alert")).to_contain_text(
        f"Line {len(lines) + 1} of transcript.jsonl is damaged."
    )
    expect(page.locator("#found")).to_contain_text(f"of {len(lines)} step")


def test_a_long_run_draws_only_the_rows_in_view(open_page, tmp_path):
    page = open_page(stored(tmp_path / "long", long_run(1500)), "#step-1200")
    at_step(page, 1200)
    page.locator("#everything").check()
    expect(page.locator(".row.current")).to_be_in_viewport()
    assert page.locator(".row").count() < 40
    page.locator("#samples .more").click()
    assert page.locator(".sample").count() > 60
