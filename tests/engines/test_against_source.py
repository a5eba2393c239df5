"""Every flag, route, field and log line that the adapters rely on is in the published source.

The names come from the adapters themselves: their tables, and what they ask for when they run.
"""

import ast
import importlib
import inspect
import pkgutil
import re
from dataclasses import astuple
from functools import cache

import pytest
from prometheus_client.samples import Sample

from orchestrator_tools.engines import ENGINES, sglang, vllm
from orchestrator_tools.engines.base import Prompt, Serving, Speculation
from orchestrator_tools.engines.logs import Line
from orchestrator_tools.engines.metrics import Metrics
from orchestrator_tools.engines.options import Catalog
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.logs import read_error
from tests.support import parts

pytestmark = [pytest.mark.slow, pytest.mark.parametrize(("name", "version"), parts.WHEELS)]

SERVER_CODE = {"sglang": "sglang/srt", "vllm": "vllm"}
# Names that one version lacks. Each must be missing there, so this list cannot hide a mistake.
ABSENT = {
    "0.5.9": {"--cuda-graph-max-bs-decode", "--disable-decode-cuda-graph", "cuda_graph_config"}
    | {"cuda_graph_max_bs_decode", "disable_decode_cuda_graph"}
    | {"--attn-dp-size", "--attention-data-parallel-size", "--cuda-graph-config", "--enable-hicache"}
    | {"--disable-prefill-cuda-graph"},
    "1.0.1": {"--cuda-graph-max-bs"},
    "0.35.0": {"vllm:gpu_cache_usage_perc"},
}


def modules(name):
    """All the files in one engine's folder."""
    folder = importlib.import_module(f"orchestrator_tools.engines.{name}")
    files = [f"{folder.__name__}.{each.name}" for each in pkgutil.iter_modules(folder.__path__)]
    return [folder, *map(importlib.import_module, files)]


@cache
def source(name, version):
    """All the server's code, with string literals that run over several lines joined."""
    files = (parts.wheel_source(name, version) / SERVER_CODE[name]).rglob("*.py")
    return re.sub(r'"\n\s*f?"', "", "\n".join(path.read_text() for path in files))


@cache
def words(name, version):
    return set(re.findall(r"[\w-]+", source(name, version)))


def assert_present(found, names, version):
    assert names
    assert {name for name in names if not found(name)} == ABSENT[version] & set(names)


def test_flags(name, version):
    def declared(flag):  # SGLang 1.0 derives most flags from the fields of its argument groups
        field = flag[2:].replace("-", "_")
        return f'"{flag}"' in source(name, version) or f"\n    {field}: A[" in source(name, version)

    syntax = ENGINES[name].syntax
    assert_present(
        declared, [s for option in syntax.options for s in option.spellings] + [*syntax.shortcuts], version
    )


def test_no_real_flag_is_taken_for_the_prefix_of_another(name, version):
    catalog = Catalog(ENGINES[name].syntax)
    ours = {spelling for option in catalog.options for spelling in option.spellings} | {
        *catalog.syntax.shortcuts
    }
    parser = {"sglang": "parser", "vllm": "_group"}[name]  # vLLM's other commands have bare parsers
    flags = set(re.findall(rf'{parser}\.add_argument\(\s*"(--[\w-]+)"', source(name, version)))
    flags |= {
        f"--{field}".replace("_", "-") for field in re.findall(r"\n    (\w+): A\[", source(name, version))
    }
    assert len(flags) > 100
    assert [flag for flag in flags - ours if catalog.knows(catalog.resolve(flag).option)] == []


def test_log_lines(name, version):
    engine = ENGINES[name]
    lines = [value for each in modules(name) for value in vars(each).values() if isinstance(value, Line)]
    fragments = [part for line in lines if line.only in (None, version) for part in line.fragments]
    fragments += [f"def {engine.serving_frame}("]
    fragments += [engine.ready_line] if name == "sglang" else [engine.first_line]
    # uvicorn prints vLLM's ready line. The captures show it.
    assert_present(lambda part: part in source(name, version), fragments, version)


# Each engine's fatal messages, with `{}` for a number, and the version that prints one if only one does.
ERRORS = {
    "sglang": [
        ("removed-flag", Line("{} was removed in SGLang 1.0; {}", "1.0.1")),
        ("no-kv-room", Line("Not enough memory. Please try to increase --mem-fraction-static")),
        ("no-kv-room", Line("Loaded weights leave no GPU memory for the KV cache", "1.0.1")),
        ("gpu-occupied", Line("The memory capacity is unbalanced")),
        ("context-too-long", Line("is greater than the derived context_length ({})")),
        ("missing-eagle3-methods", Line("does not implement {}set_eagle3_layers_to_capture", "1.0.1")),
        ("tree-unsupported", Line("trtllm_mha backend only supports topk = 1")),
        ("tree-unsupported", Line("speculative_eagle_topk > 1 with page_size > 1")),
        ("unknown-architecture", Line("has no SGlang implementation")),
        ("unknown-architecture", Line("are not supported for now")),
        ("quantization-mismatch", Line("does not match the quantization")),
        ("bad-tensor-parallel", Line("{} is not divisible by {}")),
        ("model-missing", Line("Cannot find any model weights")),
        ("port-taken", Line("is used by a process already")),
        ("killed", Line("scheduler died during initialization (exit code: {}", "1.0.1")),
        ("watchdog", Line("watchdog timeout")),
        ("consequence", Line("Scheduler hit an exception")),
        ("consequence", Line("Received sigquit from a child")),
        ("consequence", Line("Initialization failed")),
        ("consequence", Line("Capture cuda graph failed")),
        ("consequence", Line("Capture prefill CUDA graph failed", "1.0.1")),
    ],
    "vllm": [
        ("gpu-occupied", Line("Free memory on device {}is less than")),
        ("gpu-occupied", Line("Error in memory profiling")),
        ("no-kv-room", Line("No available memory for the cache blocks")),
        ("context-too-long", Line("To serve at least one request with the model's max seq len")),
        ("context-too-long", Line("To serve at least one request{}the estimated maximum model length is {}")),
        (
            "context-too-long",
            Line("User-specified max_model_len {}is greater than the derived max_model_len"),
        ),
        ("bad-tensor-parallel", Line("must be divisible by tensor parallel size")),
        ("bad-tensor-parallel", Line("World size ({}is larger than the number of available GPUs ({}")),
        ("unknown-architecture", Line("Model architectures {} are not supported for now")),
        ("missing-eagle3-methods", Line("Model does not support EAGLE3 interface")),
        ("vocabulary-mismatch", Line("Target and draft model should have the same vocabulary size")),
        ("model-missing", Line("Invalid repository ID or local directory specified")),
        ("model-missing", Line("Cannot find any model weights")),
        ("quantization-mismatch", Line("does not match the quantization")),
        ("no-gpu", Line("Failed to infer device type")),
        ("unsupported-dtype", Line("Bfloat16 is only supported on GPUs")),
        ("consequence", Line("EngineCore failed to start")),
        ("consequence", Line("WorkerProc failed to start")),
        ("consequence", Line("Engine core initialization failed")),
    ],
}


def test_fatal_messages(name, version):
    for cause, line in ERRORS[name]:
        if line.only in (None, version):
            assert [part for part in line.fragments if part not in source(name, version)] == []
            number = {"killed": "-9", "missing-eagle3-methods": ""}.get(cause, "9")
            error = read_error("AssertionError: " + line.template.replace("{}", number))
            assert ("consequence" if error.only_consequence else error.cause) == cause, line


def test_routes_and_request_fields(name, version):
    engine, routes, fields = ENGINES[name], [ENGINES[name].passive_route], []

    def get(route):
        routes.append(route)
        return HttpReply(404, "", [], 0, 0)

    engine.serving(get, "", {})
    engine.load(get)
    for chat in (True, False):
        serving = Serving(version=version, model_name="m", speculation=Speculation(active=True))
        route, body = engine.request(Prompt("Hello", 8, chat=chat), serving)
        routes.append(route)
        fields += [*body, *(key for value in body.values() if isinstance(value, dict) for key in value)]
    assert_present(lambda route: re.search(f'[("]{route}["?]', source(name, version)), routes, version)
    assert_present(lambda field: f"  {field}: " in source(name, version), fields, version)


def keys_read_by(module):
    """The literal keys in the module's `x["key"]`, `x.get("key")` and `dig(x, "key", ...)`."""
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Subscript):
            yield node.slice
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith((".get", "dig", "latest")):
            yield from node.args


def test_reply_fields(name, version):
    counts = sglang.replies.DRAFT_FIELDS[version] if name == "sglang" else vllm.replies.DRAFT_FIELDS
    used = [each for each in modules(name) if each is not sglang.legacy or version == sglang.OLD]
    nodes = [node for each in used for node in keys_read_by(each)]
    fields = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    fields += [*counts.path, *astuple(counts)[1:]]
    if name == "sglang":
        fields += [sglang.SIMULATED_ACCEPTANCE]
    else:
        fields += [*vllm.logs.PRINTED.values(), *vllm.logs.PRINTED_SPECULATION.values(), *vllm.LOSSY_SAMPLERS]
        fields += [ENGINES[name].key_variable]
    assert_present(words(name, version).__contains__, [field for field in fields if field], version)


def test_metrics(name, version, monkeypatch):
    asked = []

    def samples(self, series):
        asked.append(series)
        return [Sample(series, {}, 1)]

    monkeypatch.setattr(Metrics, "_samples", samples)
    monkeypatch.setattr(Metrics, "declares", lambda self, series: series.startswith(name))
    ENGINES[name].load(lambda route: HttpReply(404, "", [], 0, 0))
    # The Prometheus client appends _total to a counter that lacks it, and _sum and _count to a histogram.
    declared = set(re.findall(rf'"({name}:\w+?)(?:_total)?"', source(name, version)))
    assert_present(lambda series: re.sub("_(total|sum|count)$", "", series) in declared, asked, version)
