"""Live traffic on SGLang and vLLM, played from the pages that the real servers published."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle
from pathlib import Path

import pytest

from orchestrator_tools.engines import load
from orchestrator_tools.logs import read_text
from tests.support.running import as_json

CAPTURES = Path(__file__).parents[1] / "engines" / "captures"
PAGES = {
    "/v1/models": "models.json",
    "/metrics": "metrics.txt",
    "/version": "version.json",
    "/model_info": "model_info.json",
    "/server_info": "server_info.json",
}


@contextmanager
def playing(engine, gauges, rising, edit=str, pages=PAGES, embed=lambda text: [0.5]):
    """Gauges are set, and each series in `rising` grows by its step at every scrape."""
    scrapes, posts = count(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            file = CAPTURES / engine / pages.get(self.path, "none")
            page = edit(file.read_text()) if file.exists() else ""
            if self.path == "/metrics":
                page = _moved(page, gauges, rising, next(scrapes))
            self.send_response(200 if page or self.path == "/health" else 404)
            self.end_headers()
            self.wfile.write(page.encode())

        def do_POST(self):
            posts.append(self.path)
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(200 if self.path == "/v1/embeddings" else 400)
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"embedding": embed(text)}]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", posts
        finally:
            server.shutdown()


def _moved(page, gauges, rising, scrape):
    def moved(line):
        name = line[1]
        return f"{name}{line[2]} {gauges.get(name, float(line[3]) + scrape * rising.get(name, 0))}"

    return re.sub(r"(?m)^([\w:]+)(\{.*\}) (\S+)$", moved, page)


def findings(folder, engine, gauges, rising, edit=str, pages=PAGES):
    """Of a server that must only be watched."""
    with playing(engine, gauges, rising, edit, pages) as (url, posts):
        result = as_json(folder, "doctor", "--url", url)
    assert posts == []
    assert "nothing was sent" in result["not_checked"][0]["why"], result
    assert result["status"] == (1 if any(each["severity"] == "fault" for each in result["findings"]) else 3)
    return {each["id"]: each["severity"] for each in result["findings"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "running"), [("vllm-0.35.0", "num_requests_running"), ("sglang-1.0.1", "num_running_reqs")]
)
def test_a_busy_and_healthy_server_has_no_finding(tmp_path, engine, running):
    name = engine.partition("-")[0]
    first_token = f"{name}:time_to_first_token_seconds"
    rising = {f"{first_token}_count": 2, f"{first_token}_sum": 0.5}
    assert findings(tmp_path, engine, {f"{name}:{running}": 3}, rising) == {}


@pytest.mark.slow
def test_a_server_out_of_cache_shows_it_in_its_metrics(tmp_path):
    gauges = {
        "vllm:num_requests_running": 3,
        "vllm:num_requests_waiting": 9,
        "vllm:kv_cache_usage_perc": 0.99,
    }
    rising = {
        "vllm:num_preemptions_total": 1,
        "vllm:prefix_cache_queries_total": 2000,
        "vllm:time_to_first_token_seconds_count": 2,
        "vllm:time_to_first_token_seconds_sum": 16,
    }
    assert findings(tmp_path, "vllm-0.35.0", gauges, rising) == {
        "kv-cache-full": "fault",
        "cold-prefix-cache": "warning",
        "slow-first-tokens": "warning",
    }


@pytest.mark.slow
def test_requests_that_wait_under_no_known_limit_are_only_a_warning(tmp_path):
    gauges = {"vllm:num_requests_running": 3, "vllm:num_requests_waiting": 9}
    rising = {"vllm:time_to_first_token_seconds_count": 2}
    assert findings(tmp_path, "vllm-0.35.0", gauges, rising) == {"requests-wait": "warning"}


@pytest.mark.slow
@pytest.mark.parametrize("running", [[3], [0, 0, 0, 0, 1]], ids=["always", "now and then"])
def test_sglang_without_metrics_gets_no_request_if_one_is_seen_in_flight(tmp_path, running):
    counts = cycle(running)

    def edit(page):
        return re.sub(r'(?<="num_running_reqs":)\d+', lambda _: str(next(counts)), page)

    pages = PAGES | {"/metrics": "none", "/v1/loads": "loads.json"}
    assert findings(tmp_path, "sglang-1.0.1", {}, {}, edit, pages) == {}


def without_cache(page):
    return re.sub(r'("disable_radix_cache": ?)false', r"\1true", page)


@pytest.mark.slow
@pytest.mark.parametrize(("generates", "found"), [("true", {"prefix-cache-off": "fault"}), ("false", {})])
def test_a_watched_server_needs_a_prefix_cache_only_if_it_generates(tmp_path, generates, found):
    def edit(page):
        return without_cache(page).replace('"is_generation":true', f'"is_generation":{generates}')

    rising = {"sglang:time_to_first_token_seconds_count": 2}
    assert findings(tmp_path, "sglang-1.0.1", {"sglang:num_running_reqs": 3}, rising, edit) == found


def by_topic(text):
    return [float(word in text) for word in ("France", "bread", "purr")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("embed", "status"), [(by_topic, 0), (lambda text: [len(text)], 3), (lambda text: [0.5], 1)]
)
def test_an_idle_server_that_only_embeds_is_judged_by_its_scores_alone(tmp_path, embed, status):
    with playing("sglang-1.0.1", {}, {}, without_cache, embed=embed) as (url, _):
        result = as_json(tmp_path, "doctor", "--url", url, "--allow-live")
    found = [each["id"] for each in result["findings"]]
    assert (result["status"], found) == (status, ["scores-all-alike"] if status == 1 else [])
    assert "only embeds" in str(result["not_checked"])


@pytest.mark.parametrize(
    "log", ["sglang-1.0.1/server.log", "vllm-0.35.0/server.log", "llamacpp-b9222/no-draft.log"]
)
def test_a_healthy_log_shows_no_error_and_no_preemption(log):
    text = (CAPTURES / log).read_text()
    assert (load.from_log(text).errors, load.from_log(text).preemptions) == (0, 0)
    assert (read_text(text).error, read_text(text).survived) == (None, [])


def test_a_log_counts_the_same_cached_tokens_as_the_server():
    until_counted = (CAPTURES / "sglang-1.0.1/server.log").read_text().partition("GET /v1/loads")
    logged = load.from_log(until_counted[0])
    counted = json.loads((CAPTURES / "sglang-1.0.1/loads.json").read_text())["loads"][0]
    assert logged.prompt_tokens - logged.cached_tokens == counted["total_prefill_uncached_tokens"]
    cold = load.from_log((CAPTURES / "llamacpp-b9222/no-draft.log").read_text())
    assert (cold.prompt_tokens > 3001, cold.cached_tokens) == (True, 0)
