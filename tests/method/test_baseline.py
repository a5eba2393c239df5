from orchestrator.views.report import headline
from tests.support import paper
from tests.support.simulated import CHECK, SPEED, Simulated, culprits, investigate


def speeds(*figures):
    """One process that gives these figures in turn, and then the last of them."""
    left = list(figures)

    def measure(on, start):
        figure = left.pop(0) if len(left) > 1 else left[0]
        return {"tok_s": figure, "samples": {"tok_s": [figure * 0.85, figure, figure * 1.15]}}

    return Simulated(measure)


def test_one_slow_measurement_near_the_threshold_is_no_regression():
    summary = investigate(speeds(424, 516), SPEED % 464)
    assert (summary.outcome, summary.restarts) == ("healthy", 0)


def test_a_speed_that_stays_within_its_noise_of_the_threshold_is_no_verdict():
    summary = investigate(speeds(*[424, 516] * 5), SPEED % 464)
    assert (summary.outcome, summary.restarts) == ("unexplained", 0)
    assert headline(summary).startswith("Cannot tell")


def test_a_note_can_tell_noise_from_a_speed_that_is_really_lost():
    playbook = SPEED % 464 + "notes: [{when: not too_close_to_tell, say: It is lost.}]\n"
    assert "It is lost." not in investigate(speeds(*[424, 516] * 5), playbook).notes
    assert "It is lost." in investigate(speeds(200), playbook).notes


def test_a_check_that_fails_only_on_its_tenth_run_is_not_healthy():
    runs = iter(range(1, 10_000))
    world = Simulated(lambda on, start: {"running": "--c" not in on or next(runs) % 10 != 0})
    assert culprits(investigate(world, CHECK)) == ["--c"]


def test_a_condition_that_is_not_about_the_metric_decides_and_the_metric_does_not():
    playbook = (SPEED % 0).replace("tok_s >= 0", "\"'Paris' in texts[0]\"")

    def measure(on, start):  # the cure is slower, and an innocent flag is worth a lot of speed
        speed = (100 if "--g" in on else 80) * (1 if "--b" in on else 2)
        return {"tok_s": speed, "texts": ["015/2016" if "--g" in on else "Paris"]}

    summary = investigate(Simulated(measure), playbook)
    assert (summary.outcome, summary.metric, culprits(summary)) == ("fixed", "passed", ["--g"])


def test_a_proved_fault_is_tested_though_the_figure_is_over_the_threshold():
    world = paper.PaperWorld(lambda flags, starts: 3.02 if "layers" in flags else 2.31)
    summary, statuses = paper.run(world, paper.proved("layers"))
    assert (summary.outcome, statuses, summary.restarts) == ("fixed", {"layers": "confirmed"}, 1)


def test_a_proved_fault_that_is_not_mended_is_never_called_healthy():
    world = paper.PaperWorld(lambda flags, starts: 2.31, approves=False)
    summary, _ = paper.run(world, paper.proved("layers"))
    assert summary.outcome == "diagnosed" and "a fault was proved" in headline(summary)


def test_a_proof_that_only_restates_the_symptom_leaves_no_suspect_untested():
    restating = "  - {id: low, claim: c, proves_if: accept_length < 2}\n"
    world = paper.PaperWorld(lambda flags, starts: 3 if "rope" in flags else 1)
    summary, statuses = paper.run(world, restating, paper.hypothesis("rope", suspect_if="'true'"))
    assert (summary.outcome, statuses["rope"], statuses["low"]) == ("fixed", "confirmed", "inconclusive")


def test_a_measure_that_reproduces_itself_needs_no_way_back_and_forth():
    def measure(flags, starts):
        samples = [(3 if "cure" in flags else 1) + n / 100 for n in range(8)]
        return {"accept_length": samples[4], "samples": {"accept_length": samples}}

    hypotheses = paper.hypothesis("other", tier=1), paper.hypothesis("cure")
    summary, statuses = paper.run(paper.PaperWorld(measure), *hypotheses)
    assert (statuses["cure"], summary.restarts) == ("confirmed", 2)
    assert paper.run(paper.PaperWorld(measure), *hypotheses, strict=True)[0].restarts == 4
