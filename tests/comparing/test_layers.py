"""All of the comparison of layers that needs no PyTorch."""

from pathlib import Path

import pytest

from orchestrator.playbook import loader
from orchestrator.transcript import events as e
from orchestrator_tools.comparing.layers import jump, leads
from orchestrator_tools.comparing.layers.jump import Module, Point
from orchestrator_tools.contract import Preview
from orchestrator_tools.engines import ENGINES, dumping
from orchestrator_tools.engines.base import Command, Running, Serving
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.errors import ToolError
from orchestrator_tools.source.suspects import Suspect
from tests.support import paper

NORM = Module(name="post_attention_layernorm", type="LlamaRMSNorm")
ATTENTION, MLP = Module(name="self_attn", type="LlamaAttention"), Module(name="mlp", type="Qwen3MoeBlock")


def first_off(usual, errors, dtype="bfloat16", is_quantized=False):
    points = [
        Point(layer=layer, modules=[module], error=errors.get((layer, module.kind), usual))
        for layer in range(8)
        for module in (ATTENTION, NORM, MLP)
    ]
    wrong = jump.off(points, jump.by_kind(points, {"float32", dtype}, is_quantized))
    return (wrong[0].layer, wrong[0].kind) if wrong else None


def test_the_first_jump_is_blamed_and_not_the_largest():
    assert first_off(0.003, {(2, "norm"): 0.1, (2, "MLP"): 0.5, (5, "attention"): 0.9}) == (2, "norm")


def test_what_is_rounding_in_16_bits_is_a_fault_in_32():
    assert first_off(1e-6, {(3, "MLP"): 0.005}) is None
    assert first_off(1e-6, {(3, "MLP"): 0.005}, "float32") == (3, "MLP")


def test_under_quantized_weights_only_a_layer_that_stands_out_is_blamed():
    assert first_off(0.05, {}, is_quantized=True) is None
    assert first_off(0.05, {(4, "attention"): 0.4}, is_quantized=True) == (4, "attention")


def test_modules_with_no_state_between_them_are_named_together():
    assert Point(layer=0, modules=[ATTENTION, NORM], error=1).kind == "attention or norm"


def test_patches_that_name_the_module_lead_and_then_those_to_its_file():
    def patch(label, path, heading="", commit="c"):
        diff = f"--- a/{path}\n+++ b/{path}\n@@ -1,2 +1,2 @@ {heading}\n attention is near\n-a\n+b\n"
        return Suspect(id=label, label=label, commit=commit, diff=diff)

    recent = [
        patch("its file", "srt/models/llama.py", "class LlamaMLP(nn.Module):"),
        patch("elsewhere", "srt/managers/scheduler.py"),
        patch("its class", "srt/models/llama.py", "class LlamaAttention(nn.Module):"),
        patch("an edit to a part", "srt/layers/rotary_embedding/base.py", commit=None),
    ]
    found = leads.in_order(recent, [ATTENTION], "srt/models/llama.py")
    assert [each.label for each in found] == ["an edit to a part", "its class", "its file"]


def with_a_dump(engine, *flags):
    before = Running(Command([engine, "serve", "m", *flags], {"PYTHONPATH": "/theirs"}), {}, Serving())
    return ENGINES[engine].configure(before.command, Settings(layer_dump=True), before, None), before


@pytest.mark.parametrize("engine", ["sglang", "vllm"])
def test_the_setting_names_a_folder_of_ours_and_is_read_back(engine):
    command, before = with_a_dump(engine)
    assert dumping.is_ours(dumping.folder_of(ENGINES[engine].requested(command, {}), command.env))
    assert ENGINES[engine].expected(command, before).layer_dump
    assert command.env["PYTHONPATH"].endswith("/theirs")


def test_a_worker_extension_of_the_users_own_is_not_replaced():
    with pytest.raises(ToolError, match="of its own"):
        with_a_dump("vllm", "--worker-extension-cls", "theirs.Worker")


class Diverging(paper.PaperWorld):
    """Far from its model until the commit `guilty` is reverted. A dump shows a jump, with these leads."""

    def __init__(self, leads):
        super().__init__(lambda *_: 1)
        self.leads, self.reverts, self.steps = leads, {}, []

    def _result(self, call):
        is_sound = any("guilty" in ids for ids in self.reverts.values())
        model = {"is_the_servers": True, "is_scored": True, "can_dump": True, "wrong_fields": []}
        model["cost"] = {"memory_gib": 2, "minutes": 1}
        flag = {"label": "--a", "kind": "launch-setting", "stage": 2, "claim": "c", "remedy": "r"}
        apart = {"divergence": 0 if is_sound else 0.2, "line": 0.01, "cuts_otherwise": False}
        return {
            "server_inspect": {"engine": "sglang", "running": True, "source_root": "/src/sglang"},
            "server_compare": {"of_the_model": model, "shared_edits": [], "elsewhere": [], "in_sampling": []},
            "git_history": {"root": "/src"},
            "git_suspects": {"count": 0, "items": []},
            "server_suspects": {"items": [flag | {"args": {"unset": ["--a"]}}], "kept": []},
            "divergence": apart | {"agrees": is_sound, "worse": None if is_sound else "server"},
            "layer_compare": {
                "summary": "The first jump is in layer 3.",
                "first": {"layer": 3},
                "leads": [{"id": each, "label": each, "diff": ""} for each in self.leads],
            },
        }[call.tool]

    def prepare(self, lane, change, call):
        preview = Preview(summary=call.key, read_at_start=call.tool == "git_revert")
        return e.Prepared(change=change, call=call, preview=preview)

    def apply(self, lane, change):
        self.reverts[change.id] = change.call.args.get("ids", [])
        self.steps += [name for name in ("unset", "settings", "ids") if change.call.args.get(name)]
        return super().apply(lane, change)

    def undo(self, lane, change):
        self.reverts.pop(change.id)
        super().undo(lane, change)


def investigate(world, **given):
    checked = loader.check(str(Path("playbooks/quality_loss.yaml")), with_examples=False)
    return paper.run_playbook(world, checked.text, loader.bind(checked.playbook, given))


@pytest.mark.parametrize(
    ("given", "order"), [({}, ["unset", "settings", "ids"]), ({"layers": "true"}, ["settings", "ids"])]
)
def test_the_layers_follow_the_search_or_lead_it_and_their_leads_are_tried(given, order):
    world = Diverging(["innocent", "guilty"])
    summary, statuses = investigate(world, **given)
    assert (summary.outcome, statuses["patch-to-that-module"]) == ("fixed", "confirmed")
    assert list(dict.fromkeys(world.steps)) == order and world.steps.count("settings") == 1


@pytest.mark.parametrize("touching", [[], ["innocent"]])
def test_with_no_guilty_patch_the_layer_is_the_diagnosis_once_the_search_is_over(touching):
    world = Diverging(touching)
    summary, _ = investigate(world, layers="true")
    (cause,) = [each for each in summary.hypotheses if each.cause]
    assert (summary.outcome, cause.id, "unset" in world.steps) == ("diagnosed", "wrong-layer", True)
