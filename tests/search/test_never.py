import pytest

from orchestrator_tools.search.never import (
    grants_access,
    holds_drafts_back,
    is_off_limits,
    shapes_speculation,
)

NEVER = """
--host --port --uds --api-prefix --root-path --reuse-port VLLM_PORT VLLM_HOST_IP NCCL_SOCKET_IFNAME
--api-key --api-key-file --admin-api-key --ssl-key-file --ssl-certfile --hf-token LLAMA_API_KEY VLLM_API_KEY
--no-webui --no-ui --no-slots --allowed-origins --allowed-local-media-path --disable-fastapi-docs --middleware
--log-disable --disable-log-requests --no-enable-log-requests --log-level --enable-metrics VLLM_LOGGING_LEVEL
--alias --served-model-name --revision --tokenizer-revision --download-dir --slot-save-path --offline
--model --model-path --hf-repo --mmproj --lora --spec-draft-model --speculative-config.model --spec-type
--quantization --load-format --trust-remote-code --embeddings --config LLAMA_ARG_MODEL LLAMA_ARG_CTX_SIZE
--gpu-layers --device --tensor-split --tp-size --tensor-parallel-size --dp-size CUDA_VISIBLE_DEVICES
NVIDIA_DRIVER_CAPABILITIES NVIDIA_REQUIRE_CUDA NVIDIA_PRODUCT_NAME
--ctx-size --max-model-len --context-length --mem-fraction-static --gpu-memory-utilization --cpu-moe
--spec-draft-hf --spec-draft-ngl --spec-draft-ncmoe --model-draft --gpt-oss-20b-default --no-models-autoload
--h11-max-header-count VLLM_PLUGINS TORCH_FORCE_WEIGHTS_ONLY_LOAD --language-model-only --model-checksum
--data-parallel-rank --disaggregation-mode VLLM_USE_MODELSCOPE --tools-runtime VLLM_ALLOW_INSECURE_PICKLE
--kv-transfer-config.kv_ip --kv-transfer-config.kv_port --speculative-config.code_revision
"""
SUSPECTS = """
--top-k --temp --logit-bias --ignore-eos --no-jinja --chat-template --rope-freq-scale --no-cache-prompt
--no-host --no-repack --no-kv-offload --no-cont-batching --no-mmap --ubatch-size --parallel --threads
--cache-type-k --slot-prompt-similarity --cache-idle-slots --n-predict --reverse-prompt --pooling --keep
--attention-backend --enforce-eager --dtype --json-model-override-args.rope_theta --max-num-batched-tokens
LLAMA_ARG_ROPE_FREQ_SCALE CUDA_LAUNCH_BLOCKING OMP_NUM_THREADS VLLM_ATTENTION_BACKEND NCCL_P2P_DISABLE
--dry-allowed-length --hf-overrides.rope_theta --spec-default --allow-auto-truncate
--hf-overrides.num_key_value_heads --hf-overrides.max_position_embeddings
"""


def test_what_protects_or_defines_a_server_is_never_a_suspect():
    assert [name for name in NEVER.split() if not is_off_limits(name, "1")] == []


def test_what_only_tunes_it_is_one():
    assert [name for name in SUSPECTS.split() if is_off_limits(name, "1")] == []


@pytest.mark.parametrize("value", ["/srv/x", "./x", "~/x", "https://example.org/x"])
def test_a_flag_that_we_have_never_seen_is_kept_if_it_names_a_place(value):
    assert is_off_limits("--brand-new", value)


def test_a_json_value_is_kept_whole_if_any_key_of_it_is_protected():
    assert is_off_limits("--kv-transfer-config", {"buffer": 1, "extra": {"kv_port": 5}})
    assert not is_off_limits("--hf-overrides", {"rope_scaling": {"factor": 2}})


def test_a_dropped_flag_that_let_clients_do_more_is_not_brought_back():
    assert all(map(grants_access, ["--tools", "--enable-custom-logit-processor", "--enable-prompt-embeds"]))
    assert not any(
        map(grants_access, ["--disable-custom-all-reduce", "--tool-call-parser", "--enable-auto-tool-choice"])
    )


def test_a_template_in_a_file_is_a_suspect():
    assert not is_off_limits("--chat-template-file", "/srv/chat.jinja")


def test_accept_length_needs_the_depth_of_the_draft_and_not_its_cache():
    assert shapes_speculation("--speculative-num-steps") and shapes_speculation("--spec-draft-n-max")
    assert not shapes_speculation("--special") and not shapes_speculation("--spec-draft-type-k")


def test_what_only_holds_drafts_back_may_be_why_none_is_made():
    holding = {"--spec-draft-n-min": 8, "--spec-draft-p-min": 1, "--spec-ngram-mod-n-max": 0}
    holding |= {"--speculative-config.prompt_lookup_min": 40, "--speculative-config.disable_by_batch_size": 1}
    assert all(holds_drafts_back(*each) for each in holding.items())
    others = {"--spec-draft-p-min": 0, "--spec-draft-n-max": 2, "--speculative-accept-threshold-acc": 0.5}
    assert not any(holds_drafts_back(*each) for each in others.items())
