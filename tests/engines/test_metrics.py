"""Each request is counted once, however the server spreads over ranks.

The pages are written by hand, with the labels of SGLang's SchedulerMetricsCollector and vLLM's loggers.
"""

import pytest

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.sglang.replies import WARM_UP_REQUESTS
from orchestrator_tools.host.values import HttpReply


def row(series, value, **labels):
    return series + "{" + ",".join(f'{name}="{text}"' for name, text in labels.items()) + f"}} {value}\n"


def load_of(engine, rows):
    pages = {"/metrics": HttpReply(200, "".join(rows), [], 0, 0)}
    return ENGINES[engine].load(lambda route: pages.get(route, HttpReply(404, "", [], 0, 0)))


def scheduler(running, *, has_gauges=True, **ranks):
    """Every scheduler counts queue time and retractions. Only the first of a group need export gauges."""
    labels = {"tp_rank": 0, "pp_rank": 0, "moe_ep_rank": 0} | ranks
    rows = row("sglang:queue_time_seconds_sum", running / 2, **labels)
    rows += row("sglang:num_retracted_requests_total", running * 3, **labels)
    if has_gauges:
        rows += row("sglang:num_running_reqs", running, **labels)
        rows += row("sglang:num_queue_reqs", running * 2, **labels)
        rows += row("sglang:token_usage", running / 100, **labels)
    return rows


TEN_RUNNING = {
    "tensor parallel": [scheduler(10), scheduler(10, tp_rank=1, has_gauges=False)],
    "metrics for all schedulers": [scheduler(10, tp_rank=rank, moe_ep_rank=rank) for rank in range(4)],
    "pipeline parallel": [scheduler(10, pp_rank=rank) for rank in range(2)],
    "replicas": [scheduler(3, dp_rank=0), scheduler(7, dp_rank=1)],
    "data-parallel attention": [scheduler(rank + 1, dp_rank=rank, tp_rank=rank) for rank in range(4)],
    "data-parallel attention, two ranks a group": [
        scheduler(3, dp_rank=0, tp_rank=0),
        scheduler(3, dp_rank=0, tp_rank=1, has_gauges=False),
        scheduler(7, dp_rank=1, tp_rank=2),
        scheduler(7, dp_rank=1, tp_rank=3, has_gauges=False),
    ],
    "priorities": [scheduler(10, priority=""), row("sglang:num_running_reqs", 6, tp_rank=0, priority=1)],
}


@pytest.mark.parametrize("layout", TEN_RUNNING)
def test_sglangs_load_is_summed_over_groups_and_not_over_twins(layout):
    load = load_of("sglang", TEN_RUNNING[layout])
    assert (load.running, load.waiting, load.in_flight) == (10, 20, 30)
    assert (load.queue_s, load.preemptions) == (5, 30)


def test_the_fullest_cache_is_the_one_that_counts():
    assert load_of("sglang", TEN_RUNNING["data-parallel attention"]).kv_share == 0.04


def test_the_front_ends_totals_by_priority_add_up():
    rows = [row("sglang:generation_tokens_total", 50, priority=priority) for priority in ("", 1)]
    assert load_of("sglang", rows).generated_tokens == 100


def test_vllms_load_is_summed_over_its_engines():
    rows = [row("vllm:num_requests_running", 5, engine=engine, model_name="m") for engine in range(2)]
    assert load_of("vllm", rows).running == 10


def test_a_counter_of_requests_that_has_no_row_yet_says_none_was_served():
    assert load_of("vllm", ["# TYPE http_requests_total counter\n"]).served == 0
    assert load_of("vllm", []).served is None


def test_a_stream_counts_before_sglang_has_counted_its_reply():
    rows = [row("sglang:http_requests_total", 10, endpoint="/generate", method="POST")]
    assert load_of("sglang", rows).served == 10 - WARM_UP_REQUESTS


def test_a_request_that_sglang_refused_was_not_served():
    labels = {"endpoint": "/v1/chat/completions", "method": "POST"}
    replies = [row("sglang:http_responses_total", 5, status_code=code, **labels) for code in (200, 400)]
    rows = [row("sglang:http_requests_total", 10, **labels), *replies]
    assert load_of("sglang", rows).served == 5 - WARM_UP_REQUESTS
