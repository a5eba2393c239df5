from pathlib import Path
from typing import get_args

import pytest

from orchestrator_tools.logs import Cause, read_error
from orchestrator_tools.logs.kinds import KINDS
from orchestrator_tools.logs.symptoms import ONLY_HOW

OF_AN_ERROR = set(get_args(Cause)) - {"start-hangs", "cpu-fallback", "setting-ignored", "warning"}
NAMED = """
toolchain | RuntimeError: Failed to find C compiler. Please specify via CC environment variable.
toolchain | /usr/bin/ld: cannot find -lcuda: No such file or directory
driver-mismatch | RuntimeError: The NVIDIA driver on your system is too old (found version 11040).
unsupported-gpu | RuntimeError: CUDA error: no kernel image is available for execution on the device
unsupported-gpu | ROCm error: invalid device function
illegal-instruction | Illegal instruction (core dumped)
illegal-memory-access | RuntimeError: CUDA error: an illegal memory access was encountered
gpu-fault | what():  vk::Queue::submit: ErrorDeviceLost
collective-timeout | [rank1]:[E ProcessGroupNCCL.cpp:6] Watchdog caught collective operation timeout
watchdog | [2026-01-01 00:00:00 TP0] Watchdog timeout (self.watchdog_timeout=300)
rank-network | RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] no error
indivisible-shape | ValueError: output_size = 96 is not divisible by weight quantization block_n = 128.
bad-tensor-parallel | ValueError: attention heads (9) must be divisible by tensor parallel size (2).
weights-mismatch | KeyError: 'layers.0.mlp.down_proj.qweight'
weights-mismatch | llama_model_load: error loading model: missing tensor 'blk.0.attn_q.weight'
missing-shard | gguf_init_from_file: failed to open GGUF file 'm-00002-of-00003.gguf'
host-memory | what():  std::bad_alloc
killed | run.sh: line 3:  4242 Killed                  vllm serve m
killed | [ 1234.567890] Out of memory: Killed process 4242 (llama-server)
segfault | Mar 04 05:06:07 gpu1 systemd[1]: llm.service: Main process exited, code=dumped, status=11/SEGV
assertion | src/llama-batch.cpp:12: GGML_ASSERT(n_tokens > 0) failed
kv-cache-full | RuntimeError: Decode out of memory. Try to lower your batch size.
not-a-number | RuntimeError: probability tensor contains either `inf`, `nan` or element < 0
chat-template | jinja2.exceptions.TemplateError: System role not supported
request-too-long | ValueError: This model's maximum context length is 8 tokens.
network | OSError: We couldn't connect to 'https://hub.example' to load this file
permission | PermissionError: [Errno 13] Permission denied: '/.cache'
disk-full | OSError: [Errno 28] No space left on device
process-limit | OSError: [Errno 24] Too many open files
no-gpu | ImportError: libcuda.so.1: cannot open shared object file: No such file or directory
unsupported | NotImplementedError: Pipeline parallelism is not supported for this model.
kernel-failed | RuntimeError: CUDA error: unspecified launch failure
shape-mismatch | RuntimeError: shape '[4, 8]' is invalid for input of size 3
dtype-mismatch | RuntimeError: expected scalar type Half but found Float
interface-mismatch | TypeError: run() got an unexpected keyword argument 'blue'
compile-failed | torch._dynamo.exc.Unsupported: call_method
model-config | AttributeError: 'BlueConfig' object has no attribute 'vocab_size'
model-damaged | error loading model: unknown (magic, version) combination: 1, 2
kv-transfer | [2026-01-01 00:00:00 TP1] Some requests fail to receive KV Cache transfer done signal
ray-cluster | ValueError: Ray does not allocate any GPUs on the driver node.
start-method | RuntimeError: Cannot re-initialize CUDA in forked subprocess.
media-input | ValueError: At most 1 image(s) may be provided in one request.
output-parsing | what():  Failed to parse input at pos 3: blue
network | what():  error from HF API, response code: 503
segfault | Main PID: 7 (code=dumped, signal=SEGV)
illegal-instruction | the runner has terminated: exit status 0xc000001d
killed | 已杀死
lora-adapter | ValueError: LoRA rank 32 is greater than max_lora_rank 16.
rpc-peer | ggml/src/ggml-rpc/ggml-rpc.cpp:7: Remote RPC server crashed or returned malformed response
bad-request | what():  [json.exception.type_error.302] type must be string, but is null
unknown | RuntimeError: CUDA error: unknown error
unknown | AttributeError: 'NoneType' object has no attribute 'shape'
unknown | AssertionError
remote-code | ValueError: Please pass the argument `trust_remote_code=True` to allow it.
remote-code | RuntimeError: Bad config. Consider setting `trust_remote_code=True` or using the flag.
remote-code | ValueError: This tokenizer requires --trust-remote-code.
unknown | RuntimeError: Could not run: vllm serve m --trust-remote-code --port 8000
unknown | RuntimeError: Could not run: docker run --oom-kill-disable m
unknown | RuntimeError: Bad state in Config(model='m', trust_remote_code=True)
killed | run.sh: line 3:  4242 Killed                  vllm serve m --trust-remote-code
segfault | run.sh: line 3:  42 Segmentation fault      (core dumped) vllm serve m --trust-remote-code
"""


@pytest.mark.parametrize(("cause", "line"), [row.split(" | ") for row in NAMED.strip().splitlines()])
def test_a_message_is_named_by_its_kind(cause, line):
    assert read_error(line).cause == cause


@pytest.mark.parametrize(
    ("file", "function", "error", "cause"),
    [
        ("models/m.py", "load_weights", "KeyError: 'tower'", "weights-mismatch"),
        (
            "linear.py",
            "weight_loader",
            "RuntimeError: length (9) exceeds dimension size (4)",
            "weights-mismatch",
        ),
        ("models/m.py", "load_weights", "OSError: something new", "unknown"),
        ("models/m.py", "forward", "KeyError: 'tower'", "unknown"),
        ("srt/server_args.py", "check", "AssertionError: blue needs red", "refused-settings"),
        ("srt/server_args.py", "check", "IndexError: 3", "unknown"),
    ],
)
def test_a_message_that_says_little_is_named_by_where_it_was_raised(file, function, error, cause):
    assert read_error(f'  File "{file}", line 1, in {function}\n    go()\n{error}').cause == cause


def test_no_cause_ends_a_start_without_a_hypothesis_to_take_it_up():
    playbook = (Path(__file__).parents[2] / "playbooks/startup_failure.yaml").read_text()
    assert [cause for cause in OF_AN_ERROR - ONLY_HOW if f"'{cause}'" not in playbook] == []


def test_a_kind_that_says_only_how_it_failed_is_marked():
    assert read_error("Segmentation fault (core dumped)").only_how
    assert not read_error("OSError: [Errno 28] No space left on device").only_how


def test_every_cause_can_be_reached():
    assert {kind.cause for kind in KINDS} | ONLY_HOW | {"graph-capture", "unknown"} == OF_AN_ERROR


@pytest.mark.parametrize(
    ("said", "advice"),
    [
        ("Please lower max_num_seqs to at most 856 or raise something.", {"set": {"--max-num-seqs": 856}}),
        (
            "Raise --mem-fraction-static above 0.812 (minimum viable).",
            {"set": {"--mem-fraction-static": 0.832}},
        ),
        ("This needs pages. Please use `--page-size 64` instead.", {"set": {"--page-size": "64"}}),
        ("Try running with enforce_eager=True.", {"set": {"--enforce-eager": True}}),
        ("Please set the env var VLLM_USE_V1=0 to go on.", {"env": {"VLLM_USE_V1": "0"}}),
        ("They clash. Remove --enable-overlap and retry.", {"unset": ["--enable-overlap"]}),
        ("Do not use --enable-overlap here.", {"unset": ["--enable-overlap"]}),
        ("Please don't use --enable-overlap.", {"unset": ["--enable-overlap"]}),
        ("Avoid passing --enable-overlap.", {"unset": ["--enable-overlap"]}),
        ("Try running without --enable-overlap.", {"unset": ["--enable-overlap"]}),
        ("Use --page-size 64 without --enable-overlap.", {"set": {"--page-size": "64"}}),
        ("Use --page-size 64, not --enable-overlap.", {"set": {"--page-size": "64"}}),
        ("If it is not needed, use --no-mmap so that it is not mapped.", {"set": {"--no-mmap": True}}),
        ("This model cannot run without --enable-overlap.", None),
        ("Pages make no sense without --enable-overlap.", None),
        ("Running without --enable-overlap is not supported.", None),
        ("Do not remove --enable-overlap.", None),
        ("If you do not use --enable-overlap, pages are off.", None),
        ("You can't use --enable-overlap here.", None),
        ("Using --enable-overlap is not supported.", None),
        ("Pages are off when using --enable-overlap.", None),
        ("Failed to start with --enable-overlap.", None),
        ("Try removing --enable-overlap.", None),
        ("Do not set max_num_seqs above 8.", None),
        ("Never set VLLM_USE_V1=0.", None),
        ("Set --mem-fraction-static to a smaller value.", None),
        ("It is not supported with --enable-lora.", None),
        ("You cannot use --enable-lora here.", None),
        ("For debugging consider passing CUDA_LAUNCH_BLOCKING=1", None),
        ("Please pass the argument `trust_remote_code=True`.", None),
        ("Set VLLM_ALLOW_INSECURE_SERIALIZATION=1 to allow it.", None),
        ("Please use --host 0.0.0.0 to go on.", None),
        ("Please add --enable-custom-logit-processor.", None),
        ("Remove --api-key and retry.", None),
    ],
)
def test_a_messages_own_remedy_is_taken_unless_it_is_vague_or_lowers_security(said, advice):
    found = read_error(f"ValueError: {said}").advice
    assert (found and found.model_dump(exclude_defaults=True)) == advice


def test_a_removed_value_gives_way_to_its_successor():
    error = read_error(
        "sglang serve: error: argument --attention-backend: nsa was removed in SGLang 1.0; use dsa"
    )
    assert (error.cause, error.flag) == ("removed-flag", "--attention-backend")
    assert error.advice.set == {"--attention-backend": "dsa"}
