"""SGLang with an 8B on an H200: its real logs, and the speeds that were measured beside them.

The ceiling and the cliffs are worked out from those, and laid over a recorded check-up of the lab.
"""

import lzma
from functools import cache
from pathlib import Path

from orchestrator_tools.diagnostics.gpu import Gpu
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command, Running
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.speed.card import known_card
from orchestrator_tools.speed.ceiling import CeilingArgs, ceiling_of
from orchestrator_tools.speed.cliffs import Batch, Prefill, cliff_in, prompt_cliff
from orchestrator_tools.speed.limits import Limits
from orchestrator_tools.speed.placement import Placement
from orchestrator_tools.speed.shape import shape_of
from tests.support import published
from tests.support.recordings import records_of, stored

RECORDED = Path(__file__).parents[1] / "released" / "format_2" / "runs" / "doctor"
LOGS = Path(__file__).parents[1] / "speed" / "logs"
SGLANG = ENGINES["sglang"]
CARD = Gpu(index=0, name="NVIDIA H200", total_mib=143771, used_mib=110_000)
GRAPHS = {"cuda_graphs": True, "graph_max_batch": 32, "max_running": 32, "prefill_batch": 8192}
REQUEST_TOKENS = 128 + 48


def log_of(name):
    return lzma.decompress((LOGS / f"{name}.log.xz").read_bytes()).decode()


@cache
def serving_of(name):
    return SGLANG.serving(lambda route: HttpReply(404, "", [], 0, 0), SGLANG.latest_start(log_of(name)), {})


def batch(size, tok_s, at_once=None):
    running = min(size, at_once or size)
    tokens = size * REQUEST_TOKENS
    return Batch(size=size, token_s=running / tok_s, tok_s=tok_s, tokens=tokens, held_back=size - running)


def curve(alone=198, loaded=1450, *, graphs_up_to=32, at_once=None):
    """From one client to 24, a step grows evenly. Beyond the graphs it takes the 26 ms that were timed."""
    batches = []
    for size in (1, 2, 4, 8, 16, 32):
        running = min(size, at_once or size)
        step = 1 / alone + (24 / loaded - 1 / alone) * (running - 1) / 23 if size <= graphs_up_to else 0.026
        batches.append(batch(size, running / step, at_once))
    return batches


def recorded_check_up(
    folder, tok_s=198, first_token_s=0.09, batches=None, log="healthy", model="LLAMA_8B", **more
):
    serving = serving_of(log)
    limits = Limits(shape_of(published.contents_of(getattr(published, model))), known_card(CARD.name))
    batches = batches or curve()
    cliff = cliff_in(batches, serving.cache_tokens)
    settings = SGLANG.settings(Running(Command(["sglang", "serve"], {}), {}, serving)).given()
    server = serving.model_dump(exclude={"model_path"}) | {"requested": {}, "overridden": {}}
    server["settings"] = settings | GRAPHS | more.pop("settings", {})
    laid_over = {
        "server_inspect": server | more.pop("server", {}),
        "benchmark": {"tok_s": tok_s, "accept_length": 1, "drafted_per_step": 0},
        "gpu_inspect": {"gpus": [CARD.model_dump()], "busy_others": []},
        "host_inspect": {"debugging": {}, "core_rivals": []},
    }
    added = {
        "speed_ceiling": ceiling_of(Placement(limits, [CARD]), serving, CeilingArgs()).model_dump(),
        "speed_curve": {
            "prompts": [{"tokens": 2000, "first_token_s": first_token_s}],
            "prefill_tok_s": 2000 / first_token_s,
            "prompt_cliff": prompt_cliff(Prefill(tokens=2000, first_token_s=first_token_s), limits),
            "batches": [each.model_dump() for each in batches],
            "cliff": cliff and cliff.model_dump(),
            "disturbed": False,
        },
    }
    started, *rest = records_of(RECORDED)
    probes = [each for each in rest if each["type"] == "probed"]
    for probe in probes:
        tool = probe["call"]["tool"]
        probe["result"] |= laid_over.get(tool, {}) | more.get(tool, {})
    probes += [
        probes[0] | {"call": {"tool": tool, "args": {}}, "result": each} for tool, each in added.items()
    ]
    records = [each | {"seq": seq} for seq, each in enumerate([started, *probes], 1)]
    return stored(folder, records)
