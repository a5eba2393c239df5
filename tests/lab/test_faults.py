"""Each fault does the harm that the answer key says, by computation, and each remedy lifts it."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML
from safetensors.numpy import load_file

from orchestrator.lab import SCENARIOS, Scenario, faults, patches, random_scenario
from orchestrator.lab.checkout import apply, git
from orchestrator.lab.plan import Edit
from orchestrator.lab.scenarios import LASTING_FAULTS, MODE_FAULTS, SETTING_FAULTS
from orchestrator.lab.sglang.srt.device import decode_seconds

pytestmark = pytest.mark.slow

EAGLE3 = ("--speculative-algorithm", "EAGLE3")


def steps(count):
    return "--speculative-num-steps", str(count)


def speed(accept_length, depth):
    return accept_length / decode_seconds(1, depth, depth + 1, graph=True)


@pytest.fixture(scope="module")
def healthy(bench):
    return bench("healthy")


def test_depth_raises_accept_length_and_pays_only_up_to_a_point(healthy):
    one, three, four, sixteen = (healthy.rank(*steps(count)).accept_length() for count in (1, 3, 4, 16))
    assert 1.6 < one < 1.9
    assert three > max(2.4, 1.35 * one)
    assert 2.7 < four < 3.4 < sixteen
    assert speed(1.05, 1) < speed(1, 0) < speed(four, 4)
    assert speed(sixteen, 16) < 0.75 * speed(four, 4)


def test_greedy_text_is_printable_and_the_same_however_it_is_drafted(healthy):
    tree = ("--speculative-eagle-topk", "4", "--speculative-num-draft-tokens", "8")
    ranks = [healthy.rank(*flags) for flags in [(), steps(1), tree, ("--speculative-algorithm", "EAGLE")]]
    ranks.append(healthy.rank())
    ranks[-1].scheduler.worker = None
    (text,) = {rank.chat("Où est la gare?", 100).tokens.decode() for rank in ranks}
    assert len(text) == 100
    assert text.isprintable()
    assert len(set(text)) > 15


def test_sampling_lowers_accept_length(healthy):
    rank = healthy.rank()
    assert rank.accept_length(temperature=2) < 0.8 * rank.accept_length()


@pytest.mark.parametrize(
    "fault", MODE_FAULTS + SETTING_FAULTS + LASTING_FAULTS, ids=lambda fault: fault.plant.__name__
)
def test_a_fault_among_oddities_ruins_accept_length_even_when_drafting_deep(bench, fault):
    made = bench(Scenario("one", "", (fault,), faults.ODDITIES))
    assert made.rank(*steps(8)).accept_length() < 1.7


def test_all_oddities_together_do_no_harm(bench):
    assert bench(Scenario("odd", "", (), faults.ODDITIES)).rank().accept_length() > 2.6


@pytest.mark.parametrize("seed", range(30))
def test_a_random_scenario_is_unhealthy_exactly_when_it_has_a_fault(bench, seed):
    scenario = random_scenario(seed)
    made = bench(scenario)
    rank = made.rank()
    if made.plan.bad_weight_update:
        assert rank.accept_length() > 2.3
        rank.scheduler.handle(rank.module("managers.io_struct").UpdateWeightsReq({"fc.weight": 0}))
    accept_length = rank.accept_length()
    assert accept_length < 1.9 if scenario.causes else accept_length > 2.3


def test_random_scenarios_repeat_by_seed_and_cover_every_fault():
    assert random_scenario(7).plan() == random_scenario(7).plan() != random_scenario(8).plan()
    drawn = [random_scenario(seed) for seed in range(300)]
    assert {len(scenario.causes) for scenario in drawn} == {0, 1, 2, 3}
    expected = {*MODE_FAULTS, *SETTING_FAULTS, *LASTING_FAULTS, faults.capped_draft, faults.stale_state}
    assert {fault for scenario in drawn for fault in scenario.faults} == expected


def test_two_faults_need_both_fixes(bench):
    made = bench("two-faults")
    assert made.rank().args.speculative_num_draft_tokens == 2
    assert made.rank(*steps(4)).accept_length() < 1.2
    assert 1.6 < made.rank(*EAGLE3).accept_length() < 1.9
    assert made.rank(*EAGLE3, *steps(3)).accept_length() > 2.4


def test_dead_methods_need_the_patch_and_the_flag(bench):
    made = bench("dead-methods")
    with pytest.raises(ValueError, match="does not implement set_eagle3_layers_to_capture"):
        made.rank(*EAGLE3)
    git(made.checkout, "restore", ".")
    apply(made.checkout, [patches.before(patches.TARGET, "\n\ndef rms_norm", patches.EAGLE3_METHODS)])
    assert made.rank(*EAGLE3).accept_length() > 2.6


def test_a_wrapper_needs_a_method_that_delegates_and_one_that_sets_its_own_fields_does_nothing(bench):
    made = bench("wrapper-class")
    with pytest.raises(ValueError, match="LlamaVLForConditionalGeneration does not implement"):
        made.rank(*EAGLE3)
    own_fields = patches.EAGLE3_METHODS[patches.EAGLE3_METHODS.index("\n    def set_") :]
    apply(made.checkout, [Edit(patches.WRAPPER, "", own_fields)])
    assert made.rank(*EAGLE3).accept_length() < 1.5
    apply(made.checkout, [Edit(patches.WRAPPER, own_fields, patches.NO_DELEGATING_METHOD.old)])
    assert made.rank(*EAGLE3).accept_length() > 2.6


def test_a_lost_draft_weight_is_not_logged(bench, caplog):
    bench(Scenario("one", "", (faults.lost_projection,))).rank("--max-running-requests", "8")
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_short_draft_is_refused_until_the_variable_allows_it(bench):
    made = bench("short-draft")
    with pytest.raises(ValueError, match=r"Target model's context_length \(8192\) is greater"):
        made.rank()
    made.plan.env["SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"] = "1"
    assert made.rank().scheduler.info.context_len == 8192


@pytest.mark.parametrize(
    ("scenario", "cured_by_one"),
    [
        ("unlisted-flag", True),
        ("unlisted-variable", True),
        ("unlisted-either", False),
        ("unlisted-pair", True),
    ],
)
def test_an_unlisted_fault_goes_with_its_culprits_and_not_with_the_innocents(
    bench, monkeypatch, scenario, cured_by_one
):
    made = bench(scenario)

    def is_healthy_without(*names):
        rank = made.rank()
        defaults = rank.module("server_args").make_parser()
        for name, value in made.plan.env.items():
            monkeypatch.setenv(name, "0" if name in names else value)
        for setting in (name[2:].replace("-", "_") for name in names if name.startswith("--")):
            setattr(rank.args, setting, defaults.get_default(setting))
        return rank.accept_length() > 2

    assert len(made.plan.culprits + made.plan.innocents) == 12
    assert is_healthy_without(*made.plan.culprits)
    assert not is_healthy_without(*made.plan.innocents)
    assert {is_healthy_without(name) for name in made.plan.culprits} == {cured_by_one}


def test_an_unlisted_flag_stops_the_start_with_an_error_that_does_not_name_it(bench):
    made = bench("unlisted-start")
    with pytest.raises(RuntimeError, match="invalid workspace offset"):
        made.rank().scheduler.warm_up()
    made.rank("--triton-attention-num-kv-splits", "8").scheduler.warm_up()


def test_layer_ids_one_lower_cure_wrong_layers(bench):
    made = bench("wrong-layers")
    path = made.built.draft / "config.json"
    assert path.resolve().parent.name == "blobs"
    config = json.loads(path.read_text())
    config["eagle_config"][faults.LAYER_IDS] = [i - 1 for i in config["eagle_config"][faults.LAYER_IDS]]
    path.write_text(json.dumps(config))
    assert made.rank().accept_length() > 2.6


@pytest.mark.parametrize(
    ("fault", "flag"),
    [(faults.graph_bug, "--disable-decode-cuda-graph"), (faults.radix_cache_bug, "--disable-radix-cache")],
)
def test_a_feature_bug_goes_with_its_feature(bench, fault, flag):
    assert bench(Scenario("one", "", (fault,))).rank(flag).accept_length() > 2.6


def test_a_healthy_model_recalls_to_the_end_of_its_context(healthy):
    assert all(healthy.rank().recalls(tokens) for tokens in (100, 2000, 16000))


def test_only_the_low_ranked_patch_loses_recall_and_the_required_one_is_needed(bench):
    made = bench("bad-patch")
    assert made.rank().recalls(300)
    suspects = YAML().load(made.folder / "suspects.yaml")["suspects"]
    commits = git(made.checkout, "log", "--format=%H %s", f"{made.built.vars['base']}..").splitlines()
    by_subject = {line[41:]: line[:40] for line in commits}
    assert len(suspects) == len(commits) == 8
    cures = []
    for suspect in suspects:
        git(made.checkout, "revert", "--no-commit", by_subject[suspect["note"]])
        if suspect.get("required"):
            with pytest.raises(ValueError, match="Unsupported dtype"):
                made.rank()
        elif made.rank().recalls(4000):
            cures.append(suspect["tier"])
        git(made.checkout, "revert", "--abort")
    assert cures == [3]


def test_sparse_topk_is_cured_by_the_models_own_value(bench):
    made = bench("sparse-topk")
    assert made.rank().recalls(300)
    assert not made.rank().recalls(4000)
    assert made.rank("--json-model-override-args", "{}").recalls(4000)


def test_one_pulled_commit_stalls_the_device_under_a_local_patch(bench):
    made = bench("slow-commit")
    assert "pull" in git(made.checkout, "reflog")
    assert [line[:2] for line in git(made.checkout, "status", "--porcelain").splitlines()] == [" M", "??"]
    good = made.built.vars["good"]
    stalls = []
    for commit in [good, *git(made.checkout, "rev-list", "--reverse", f"{good}..").split()]:
        git(made.checkout, "checkout", commit)
        rank = made.rank()
        rank.chat("Hello.", 8)
        stalls.append(rank.scheduler.device.free_at > rank.scheduler.device.started)
    assert stalls == [False] * 6 + [True] * 4


def test_the_real_safetensors_library_reads_the_draft(healthy):
    tensors = load_file(healthy.built.draft / "model.safetensors")
    assert tensors["fc.weight"].shape == (64, 192)
    assert tensors["t2d"].sum() == len(tensors["d2t"]) == len(tensors["lm_head.weight"])


def test_listing_the_scenarios_loads_no_numpy():
    code = "import sys; from orchestrator.lab import SCENARIOS; print(len(SCENARIOS), 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{len(SCENARIOS)} False\n"


def test_a_slow_prefill_does_not_buy_faster_decoding(bench, monkeypatch):
    rank = bench("healthy").rank()
    scheduler, now = rank.scheduler, [100.0]
    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda seconds: None)
    monkeypatch.setattr(rank.module("device"), "time", clock)
    scheduler.rank, asked = 1, rank.module("managers.io_struct").GenerateReq("", b"Hello", 8)
    scheduler.device.wake()
    now[0] += 5  # the host is held up before the first token
    scheduler.prefill(scheduler.runner.new_request(asked))
    assert scheduler.device.free_at >= now[0]
