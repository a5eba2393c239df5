"""The engine's own warnings, held against the launch. The wordings are the engines'."""

import pytest

from orchestrator_tools.logs import read_text

BEGAN = "0.00.003.370 I log_info: verbosity = 3 (adjust with the `-lv N` CLI arg)\n"
READY = "0.00.260.580 I srv          main: server is listening on http://127.0.0.1:8080\n"
NO_GPU = "warning: no usable GPU found, --gpu-layers option will be ignored\n"


def warned(log, asked):
    return [(each.severity, each.setting) for each in read_text(log, asked).warnings]


def warning(text):
    return f"0.00.100.000 W {text}\n"


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ({"--gpu-layers": 99}, [("fault", "--gpu-layers")]),
        ({"--gpu-layers": "auto"}, [("fault", "--gpu-layers")]),
        ({"--gpu-layers": 0}, []),
        ({"--gpu-layers": 99, "--device": "none"}, []),
        ({}, [("warning", None)]),
    ],
)
def test_the_cpu_is_a_fault_only_if_the_launch_asks_for_a_gpu(asked, found):
    assert warned(NO_GPU + BEGAN + READY, asked) == found


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("srv load_model: cache_reuse is not supported by multimodal, it will be disabled", "--cache-reuse"),
        ("srv load_model: ctx_shift is not supported by multimodal, it will be disabled", "--context-shift"),
        ("init: warning: vocab does not have an EOS token, ignoring --ignore-eos", "--ignore-eos"),
        ("--enable-lora is set to False, any provided lora_paths will be ignored.", "--lora-paths"),
        (
            "VLLM_PP_LAYER_PARTITION is ignored because pipeline parallelism is off.",
            "VLLM_PP_LAYER_PARTITION",
        ),
    ],
)
def test_what_is_ignored_is_a_fault_only_if_it_was_asked_for(text, setting):
    log = BEGAN + warning(text) + READY
    assert warned(log, {"--model": "m", setting: True}) == [("fault", setting)]
    assert warned(log, {"--model": "m", setting: False}) == [("note", None)]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("--default-priority-value has no effect without --enable-priority", "--enable-priority"),
        ("skip_tokenizer_init=True ignores --enable-batch-encode; disabling it.", "--skip-tokenizer-init"),
        ("The model has no such layer, falling back.", "--model"),
    ],
)
def test_a_setting_that_is_only_mentioned_is_not_the_one_that_is_ignored(text, reason):
    assert warned(BEGAN + warning(text) + READY, {reason: True}) == [("note", None)]


@pytest.mark.parametrize("end", [READY, "0.00.200.000 E srv  main: exiting due to model loading error\n", ""])
def test_an_earlier_starts_warnings_are_not_the_latest_ones(end):
    asked = {"--gpu-layers": 99}
    assert warned(NO_GPU + BEGAN + end + BEGAN + READY, asked) == []
    assert warned(BEGAN + end + NO_GPU + BEGAN + READY, asked) == [("fault", "--gpu-layers")]


def test_once_it_serves_a_warning_counts_only_if_it_is_repeated():
    full = [
        warning(f"srv update_slots: failed to find free space in the KV cache, i = {n}") for n in range(4)
    ]
    assert warned(BEGAN + READY + full[0], {}) == []
    (found,) = read_text(BEGAN + READY + "".join(full), {}).warnings
    assert (found.severity, found.cause, found.times) == ("warning", "kv-cache-full", 4)


def test_a_clients_text_is_neither_shown_nor_taken_for_a_warning():
    request = f"0.01.000.000 D srv  log_server_r: request: my prompt\n{NO_GPU}"
    partial = [warning(f"parse: failed. Partial parse: the secret word is plum {n}") for n in range(3)]
    reading = read_text(BEGAN + READY + request + "".join(partial), {"--gpu-layers": 99})
    assert [each.cause for each in reading.warnings] == ["warning"]
    assert "plum" not in reading.model_dump_json()


def test_what_transformers_says_of_its_own_argument_is_not_about_the_launch():
    said = "The argument `trust_remote_code` is to be used with Auto classes. It is ignored."
    assert warned(BEGAN + warning(said) + READY, {"--trust-remote-code": True}) == []


@pytest.mark.parametrize("count", ["0/31", "31/31"])
def test_a_count_of_offloaded_layers_alone_does_not_show_that_a_gpu_was_meant(count):
    log = BEGAN + f"load_tensors: offloaded {count} layers to GPU\nCPU KV buffer size = 45.00 MiB\n" + READY
    assert (warned(log, {"--model": "m"}), warned(log, None)) == ([], [])
    assert warned(log, {"--gpu-layers": 99}) == [("fault", "--gpu-layers")]


@pytest.mark.parametrize(
    ("whose", "found"), [("Target model's", []), ("User-specified", [("warning", None)])]
)
def test_only_the_targets_own_context_can_spoil_replies(whose, found):
    said = f"Warning: {whose} context_length (9) is greater. This may lead to incorrect model outputs."
    assert warned(BEGAN + warning(said) + READY, {}) == found


@pytest.mark.parametrize("named", ["ggml_cuda_init: found 1", "ggml_opencl: selected", "using device CANN0"])
def test_no_offloaded_layer_is_a_warning_beside_a_gpu_of_any_make(named):
    log = f"{BEGAN}{named}\nload_tensors: offloaded 0/31 layers to GPU\n{READY}"
    assert [severity for severity, _ in warned(log, {"--model": "m"})] == ["warning"]
