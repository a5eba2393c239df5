import pytest

from orchestrator_tools.server.custody import LOGIN_SERVICES, respawns


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("until ./serve.sh; do sleep 1; done", True),
        ('CMD="vllm serve m"; while true; do $CMD; [ -f stop ] && break; done', True),
        ("for try in 1 2 3; do llama-server -m m; done", True),
        ("while [ ! -f stop ]; do until curl -s db; do sleep 1; done; vllm serve m; done", True),
        ("while true; do ./serve.sh; if [ -f stop ]; then break; fi; curl -s $HOOK; done", True),
        ("run() { vllm serve m; }\nfor i in 1 2 3; do run; done", True),
        ("until [ -f /mnt/ready ]; do sleep 1; done\n$CMD --port 1", False),
        ("until [ -d /models ]; do sleep 1; done; vllm serve m", False),
        ("vllm serve m & until curl -s 127.0.0.1:8000/health; do sleep 1; done; wait", False),
        ("# while true; do vllm serve m; done\n./serve.sh", False),
    ],
)
def test_a_loop_that_may_respawn_is_told_from_one_that_waits(script, expected):
    assert respawns(script) is expected


def test_a_unit_that_only_begins_like_a_login_service_is_a_supervisor():
    units = ["user@1000", "ssh", "cloud-final", "user-api", "cloud-llm", "cron-llm"]
    assert [unit for unit in units if LOGIN_SERVICES.match(f"{unit}.service")] == units[:3]
