import pytest

from orchestrator_tools.supervisors.custody import LOGIN_SERVICES
from orchestrator_tools.supervisors.parent_scripts import first_action, respawns, still_to_run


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


@pytest.mark.parametrize(
    ("script", "action"),
    [
        ("./proxy &\nvllm serve m 2>&1 | tee log\necho 'ended; bye'\nexit $?", None),
        ("vllm serve m &\nuntil curl -s $URL; do sleep 1; done\n./register\nwait $!", None),
        ("trap 'kill $PID' TERM\nvllm serve m & PID=$!\nwait $PID", None),
        ("vllm serve m \\\n  --port 1 || { echo failed; exit 1; }", None),
        ("source env.sh\n$COMMAND", None),
        ("vllm serve m\nsudo shutdown -h now", "sudo shutdown -h now"),
        ("vllm serve m || ./page-oncall", "./page-oncall"),
        ("trap 'kill $PROXY' INT EXIT\nvllm serve m", "kill $PROXY"),
        ("tidy() {\n  docker stop db\n}\ntrap tidy EXIT\nvllm serve m", "docker stop db"),
        ("run() { vllm serve m; }\nrun\nif [ $? != 0 ]; then reboot; fi", "reboot"),
        ("pkill llama-server\n./prepare\nllama-server\npython report.py", "python report.py"),
        ('CMD="vllm serve m"\n$CMD\npoweroff', "poweroff"),
        ('if [ -n "$GPU" ]; then llama-server -ngl 99; else llama-server; fi', None),
        ("if x; then llama-server; else llama-server; ./report; fi", "./report"),
        ("case $1 in start) vllm serve m ;; stop) pkill vllm ;; esac", None),
        ('vllm serve m & PID=$!\ntrap "kill $PID" EXIT\nwait $PID', None),
        ("vllm serve $(./pick) 2>&1 | rotatelogs log 1G; read; exec bash", None),
        ('vllm serve m\necho "$(shutdown -h now)"', "shutdown -h now"),
        ("./inner.sh\nscancel 7", "scancel 7"),
    ],
)
def test_what_a_script_does_after_its_server_has_ended_is_found(script, action):
    assert str(first_action(still_to_run(script, ["/bin/sh", "./inner.sh"]))) == str(action)
