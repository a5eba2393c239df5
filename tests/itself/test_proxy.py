"""Real nginx before a real llama-server that wants a key."""

import json
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator_tools.context import KEY_VARIABLE, VIA_KEY_VARIABLE
from orchestrator_tools.errors import UserError
from tests.support.nginx import nginx
from tests.support.running import causes, orchestrator, run_playbook
from tests.support.staged import staged

pytestmark = pytest.mark.engine

KEY = "sk-0f3a9c41d27b5e68"
SOUND = "proxy_buffering off;"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("llama"), "healthy", "--api-key", KEY) as server:
        yield server


@pytest.fixture(autouse=True)
def the_clients_key(monkeypatch):
    monkeypatch.setenv(VIA_KEY_VARIABLE, KEY)


@pytest.mark.parametrize(
    ("directives", "failed"),
    [
        (SOUND, []),
        (
            f"{SOUND} client_max_body_size 4k; proxy_intercept_errors on; error_page 400 500 =200 /sorry;",
            ["size", "errors"],
        ),
        ("proxy_set_header Authorization '';", ["headers"]),
        (f"{SOUND} limit_req zone=few;", []),
        ("proxy_cache replies; proxy_cache_methods POST; proxy_cache_valid 1h;", ["own_replies"]),
    ],
    ids=["sound", "limits and error pages", "lost key", "a limit on the rate", "a cache"],
)
def test_each_setting_fails_its_own_check(tmp_path, probe_at, server, directives, failed):
    with nginx(tmp_path, server.url, directives) as via:
        result = probe_at(server.port, via=via, allow_live=True)("proxy_check", wait_s=0.5)
    assert result["failed"] == failed


def test_a_time_out_is_found_with_its_length(tmp_path, probe_at, server):
    with nginx(tmp_path, server.url, f"{SOUND} proxy_read_timeout 1s;") as via:
        result = probe_at(server.port, via=via, allow_live=True)("proxy_check", wait_s=4)
    assert "HTTP 504" in result["summary"]


def test_buffering_is_diagnosed_with_no_restart_and_shows_by_url_alone(
    tmp_path, probe_at, server, monkeypatch
):
    with nginx(tmp_path, server.url, tls=True) as via:
        target = ["--local", "--port", server.port, "--via", f"{via}/v1", "--allow-live", "--yes"]
        result, _ = run_playbook(tmp_path, "bad_proxy", *target, "--var", "wait=0.5")
        monkeypatch.setenv(KEY_VARIABLE, KEY)
        by_url = probe_at(None, url=via, allow_live=True)("self_check")
    assert (result["outcome"], causes(result), result["restarts"]) == ("diagnosed", {"proxy-buffers"}, 0)
    assert by_url["failed"] == ["lumps"]
    assert KEY not in json.dumps(result) + Path(result["transcript"]).read_text()


def test_a_request_that_fails_only_through_the_proxy_is_the_proxys_fault(tmp_path, server):
    request = tmp_path / "request.json"
    request.write_text(json.dumps({"prompt": "Paris is", "max_tokens": 2, "user": "x" * 5000}))
    target = ["--local", "--port", server.port, "--allow-live", "--yes", "--var", f"request={request}"]
    with nginx(tmp_path, server.url, "client_max_body_size 4k;") as via:
        result, _ = run_playbook(tmp_path, "failing_check", *target, "--via", via)
    assert (result["outcome"], causes(result), result["restarts"]) == ("diagnosed", {"proxy-fails-it"}, 0)
    assert "HTTP 413" in result["report"]


def test_the_servers_own_key_never_goes_to_the_proxy(tmp_path, probe_at, server, monkeypatch):
    monkeypatch.delenv(VIA_KEY_VARIABLE)
    with nginx(tmp_path, server.url, SOUND) as via, pytest.raises(UserError, match=VIA_KEY_VARIABLE):
        probe_at(server.port, via=via, allow_live=True)("proxy_check")


def test_a_wrong_key_is_not_blamed_on_the_proxy(tmp_path, probe_at, server, monkeypatch):
    monkeypatch.setenv(VIA_KEY_VARIABLE, "sk-mistyped-key-1234")
    with nginx(tmp_path, server.url, SOUND) as via, pytest.raises(UserError, match="refuses the key"):
        probe_at(server.port, via=via, allow_live=True)("proxy_check")


def test_a_proxy_that_leads_nowhere(tmp_path, probe_at, server):
    with nginx(tmp_path, f"http://127.0.0.1:{free_port()}") as via:
        result = probe_at(server.port, via=via, allow_live=True)("proxy_check")
    assert result["failed"] == ["reach"] and "502" in result["summary"]


@pytest.mark.parametrize(
    ("more", "words"), [([], "--via URL"), (["--via", "ftp://proxy"], "--via takes an address")]
)
def test_a_missing_or_bad_address_is_bad_input(tmp_path, server, more, words):
    done = orchestrator(tmp_path, "run", "bad_proxy", "--local", "--port", server.port, *more)
    assert (done.returncode, words in done.stderr + done.stdout) == (2, True)
