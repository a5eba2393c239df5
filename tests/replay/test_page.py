"""The page in real Chromium. Every test also fails on a console error or a network request."""

import pytest
from playwright.sync_api import expect, sync_playwright

from orchestrator.ledger.fold import fold_all
from orchestrator.transcript.store import Reader
from orchestrator.views.text import printable
from tests.support.recordings import HOSTILE, TWO_FAULTS, WRONG_LAYERS, chromium, lines_of, long_run, stored

pytestmark = pytest.mark.slow
WIDE = {"width": 1280, "height": 800}
BOARD = """() => Object.fromEntries([...document.querySelectorAll(".hypothesis")].map(
  (each) => [each.firstChild.textContent, each.classList[1].slice(3)]))"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield chromium(playwright)


@pytest.fixture(scope="module")
def shared_tab(browser):
    """A new tab costs more than most of these tests do."""
    tab = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
    tab.trouble = []
    tab.on("console", lambda message: tab.trouble.append(message.text))
    tab.on("pageerror", lambda error: tab.trouble.append(error.stack))
    tab.on("request", lambda request: request.is_navigation_request() or tab.trouble.append(request.url))
    return tab


@pytest.fixture
def open_page(shared_tab, replay, tmp_path):
    def open_it(run, fragment="", viewport=WIDE):
        file = tmp_path / f"{run.name}.html"
        assert replay(run, "--html", file).status == 0
        shared_tab.set_viewport_size(viewport)
        shared_tab.goto(file.as_uri() + fragment)
        return shared_tab

    shared_tab.trouble.clear()
    yield open_it
    assert shared_tab.trouble == []


def at_step(page, seq):
    expect(page.locator("#position")).to_contain_text(f"#{seq} ")


def copied(page, block):
    block.get_by_role("button", name="Copy").click()
    expect(block.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize(("run", "figures"), [(TWO_FAULTS, "1.03 → 2.67"), (WRONG_LAYERS, "1.35 → 2.87")])
def test_the_first_screen_has_the_verdict_the_figures_the_fix_and_what_is_left(open_page, run, figures):
    page = open_page(run)
    first_screen = {
        "h1": "Fixed.",
        ".figures": figures,
        ".lab": "This is the lab",
        "#left": "part of the fix",
    }
    for selector, words in (first_screen | {"#fix": "sglang.launch_server"}).items():
        expect(page.locator(selector)).to_contain_text(words)
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.9)


def test_the_fix_is_copied_exactly(open_page):
    page, state = open_page(WRONG_LAYERS), fold_all(Reader(WRONG_LAYERS).read())
    diff, launch = page.locator("#fix .code").all()
    assert copied(page, launch) == state.command
    assert copied(page, diff) == state.edits()[0].preview.diff
    expect(launch.locator("mark")).to_contain_text("--speculative-draft-model-path")


def test_the_first_screen_needs_no_script(browser, replay, tmp_path):
    replay(TWO_FAULTS, "--html", tmp_path / "page.html")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator("#fix")).to_contain_text("EAGLE3")
        expect(page.locator("#timeline")).to_be_hidden()


def test_the_clean_up_is_seen_during_the_start_of_the_server(open_page):
    page = open_page(TWO_FAULTS)
    clean_up = page.locator(".span.change[title^='Remove debug prints']")
    inner, outer = clean_up.bounding_box(), page.locator(".span.change[title*='EAGLE3']").bounding_box()
    assert outer["x"] < inner["x"] < inner["x"] + inner["width"] < outer["x"] + outer["width"]
    assert inner["y"] > outer["y"] + outer["height"]
    clean_up.click()
    at_step(page, 26)


def test_the_scrubber_shows_the_board_as_the_ledger_had_it(open_page):
    page, events = open_page(TWO_FAULTS), Reader(TWO_FAULTS).read()
    for seq in (64, 9, 10, 13, 40, 41, 42, 60, 12):
        page.locator("#scrubber").fill(str(seq - 1))
        at_step(page, seq)
        assert page.evaluate(BOARD) == {id: h.status for id, h in fold_all(events[:seq]).hypotheses.items()}


def test_a_status_links_to_its_evidence_and_a_link_opens_its_step(open_page):
    page = open_page(TWO_FAULTS, "#step-41")
    at_step(page, 41)
    expect(page.locator("#step-link")).to_have_attribute("href", "#step-41")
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
    expect(change).to_be_in_viewport()


def test_samples_positions_and_sweeps_are_plotted(open_page):
    page = open_page(WRONG_LAYERS)
    expect(page.locator(".dot")).to_have_count(4 * 8)
    expect(page.locator(".positions span")).to_have_count(4 * 4)
    a, b, a_again, _ = (mean.bounding_box()["x"] for mean in page.locator(".mean").all())
    assert a == pytest.approx(a_again, abs=3)
    assert b > a + 100
    expect(page.locator(".arm")).to_have_text(["as found1.35", "layers [2, 6, 9]2.87"])
    page.get_by_role("button", name="tok/s").click()
    expect(page.locator(".sample b.value")).to_have_text(["286", "583", "276", "596"])


def test_a_chat_shows_its_words_its_recall_grid_and_its_declined_change(open_page, chat_run):
    page = open_page(chat_run, "#change-c7")
    expect(page.locator(".lab")).to_have_count(0)
    expect(page.locator(".recall td")).to_have_text(["1/1", "0/1", "1/1", "1/1"])
    expect(page.locator("#lanes")).to_contain_text("pauses left out")
    change = page.locator("#change-c7")
    expect(change).to_contain_text("not on a Friday")
    assert copied(page, change).endswith("-old\r\n+new\r\n")
    page.locator("#search").fill("later version")
    expect(page.locator(".row")).to_have_text(["#11sang"])


def test_search_and_stepping_work_from_the_keyboard(open_page):
    page = open_page(TWO_FAULTS)
    page.keyboard.type("/_DEBUG_hidden")  # only inside results and a diff
    expect(page.locator("#found")).to_contain_text("match")
    page.keyboard.press("Enter")
    expect(page.locator("#detail")).to_contain_text("_debug_hidden_done")
    expect(page.locator("#detail")).to_be_in_viewport()
    page.locator("#search").fill("owns port")
    page.keyboard.press("Escape")
    for key, seq in (("j", 30), ("j", 49), ("k", 30)):
        page.keyboard.press(key)
        at_step(page, seq)
    page.locator("#scrubber").press("ArrowRight")
    at_step(page, 31)


def test_markup_and_escape_sequences_stay_text_everywhere(open_page, hostile_run, chat_run):
    places = {
        hostile_run: (
            "#step-60",
            ["#verdict", "#fix", "#left", "#lanes", "#detail", "#board", "#change-list"],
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
    for run in (WRONG_LAYERS, hostile_run):
        page = open_page(run, viewport={"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("kept", [slice(1), slice(19), slice(16, None)], ids=["begun", "cut", "headless"])
def test_a_damaged_record_says_so_and_still_opens(open_page, tmp_path, kept):
    lines = lines_of(TWO_FAULTS)[kept]
    page = open_page(stored(tmp_path / "run", [*lines, "junk"]))
    expect(page.get_by_role("alert")).to_contain_text(
        f"Line {len(lines) + 1} of transcript.jsonl is damaged."
    )
    expect(page.locator("#found")).to_contain_text(f"of {len(lines)} steps")


def test_a_long_run_draws_only_the_rows_in_view(open_page, tmp_path):
    page = open_page(stored(tmp_path / "long", long_run(1500)), "#step-1200")
    at_step(page, 1200)
    page.locator("#everything").check()
    expect(page.locator(".row.current")).to_be_in_viewport()
    assert page.locator(".row").count() < 40
    page.locator("#samples .more").click()
    assert page.locator(".sample").count() > 60
