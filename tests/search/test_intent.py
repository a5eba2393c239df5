import re
from pathlib import Path

import pytest

from orchestrator_tools.engines.intent import owners_intent

CAPTURES = Path(__file__).parents[1] / "engines" / "captures"
IN_HELP = {
    "llamacpp-b9222": {
        "--grammar": "grammar",
        "--grammar-file": "grammar",
        "--json-schema": "schema",
        "--json-schema-file": "schema",
        "--logit-bias": "logit bias",
        "--lora": "adapter",
        "--lora-scaled": "adapter",
        "--control-vector": "adapter",
        "--control-vector-scaled": "adapter",
        "--control-vector-layer-range": "adapter",
    },
    "sglang-1.0.1": {"--lora-paths": "adapter"},
    "vllm-0.35.0": {
        "--lora-modules": "adapter",
        "--default-mm-loras": "adapter",
        "--logits-processors": "logit bias",
    },
}


@pytest.mark.parametrize("engine", IN_HELP)
def test_of_all_an_engines_flags_only_these_are_intent(engine):
    flags = re.findall(r"--[a-z0-9-]+", (CAPTURES / engine / "help.txt").read_text())
    assert owners_intent(dict.fromkeys(flags, "1")) == IN_HELP[engine]


def test_variables_short_flags_and_flags_that_we_have_never_seen_count():
    launch = {"LLAMA_ARG_GRAMMAR_FILE": "g", "-j": "{}", "--system-prompt-file": "p", "--top-k": "1"}
    assert owners_intent(launch) == {
        "LLAMA_ARG_GRAMMAR_FILE": "grammar",
        "-j": "schema",
        "--system-prompt-file": "system prompt",
    }


def test_a_json_flag_is_judged_key_by_key():
    launch = {
        "--preferred-sampling-params": {"top_k": 1, "regex": "yes|no", "logit_bias": {"5": 9}},
        "--chat-template-kwargs": '{"enable_thinking": false, "system_prompt": "Be brief."}',
    }
    assert owners_intent(launch) == {
        "--preferred-sampling-params.regex": "grammar",
        "--preferred-sampling-params.logit_bias": "logit bias",
        "--chat-template-kwargs.system_prompt": "system prompt",
    }
