"""Copies of a real llama-server under systemd, Docker and Compose, while a steady client uses it."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.copies.test_on_llama import GUILTY, INNOCENT, QUESTION
from tests.support.running import COMMAND
from tests.support.testhost.deployments import KEY, PORT, Container, Service, Unit, eventually

pytestmark = [pytest.mark.root, pytest.mark.engine, pytest.mark.heavy, pytest.mark.timeout(1500)]
each_supervisor = pytest.mark.parametrize("kind", [Unit, Container, Service])

CLIENT = r"""
body='{"prompt": "One, two,", "max_tokens": 1}'
head="POST /v1/completions HTTP/1.0\r\nAuthorization: Bearer $2\r\nContent-Length: ${#body}\r\n\r\n"
while [ -e /tmp/steady ]; do
    (exec 3<>/dev/tcp/127.0.0.1/$1; printf "$head%s" "$body" >&3; cat <&3) | grep -c ' 200 OK' || :
    sleep 0.7
done > /tmp/steady.log
"""


@contextmanager
def steady_client(server):
    """Gives a 1 for each request that was answered, and a 0 for each that was lost."""
    tally = []
    server.host.write("/tmp/steady", CLIENT)
    server.host.run('setsid bash /tmp/steady "$@" > /dev/null 2>&1 < /dev/null &', server.port, KEY)
    try:
        yield tally
    finally:
        tally += server.host.run("rm /tmp/steady; cat /tmp/steady.log").split()


def guilty_server(deployed, kind):
    server = deployed(kind)
    server.deploy("-c", "512", *INNOCENT[4:7], *GUILTY, *INNOCENT[7:])
    server.wait_until_up()
    return server


def as_it_stands(server):
    stray = server.host.run("ls -d /var/tmp/orchestrator-* || :; systemctl list-units --plain 'run-*.scope'")
    pids = server.host.run("grep -l llama-server /proc/[0-9]*/comm 2>&- || :")
    return server.definition(), pids, stray


@each_supervisor
def test_a_flag_is_confirmed_while_it_serves_and_with_allow_live_mended_in_one_restart(
    deployed, tmp_path, kind
):
    server = guilty_server(deployed, kind)
    found = as_it_stands(server)
    (tmp_path / "ask.json").write_text(json.dumps(QUESTION))
    words = ["--var", f"request={tmp_path / 'ask.json'}", "--var", "expect=Paris", "--copies", 4]
    with steady_client(server) as tally:
        done = server.run("failing_check", *words)
    culprits = [each["culprit"] for each in done["hypotheses"] if each["status"] == "confirmed"]
    assert (done["outcome"], done["restarts"], done["rounds"]) == ("diagnosed", 0, 3), done["report"]
    assert [each.split()[0] for each in culprits] == [GUILTY[0]]
    assert (set(tally), len(tally) > 3, as_it_stands(server)) == ({"1"}, True, found)

    with steady_client(server):
        done = server.run("failing_check", *words, "--allow-live")
    (command,) = server.servers()
    assert (done["outcome"], done["restarts"], GUILTY[0] in command) == ("fixed", 1, False), done["report"]
    assert str(PORT) in command and KEY not in server.printed


@each_supervisor
@pytest.mark.parametrize("moment", ["as it starts", "as it is checked"])
def test_nothing_is_left_after_sigkill(deployed, kind, moment):
    server = guilty_server(deployed, kind)
    found = as_it_stands(server)
    words = [
        "failing_check",
        *server.login,
        *server.named,
        "--yes",
        "--copies",
        2,
        "--transcripts",
        server.runs,
    ]
    check = ["--var", "check=touch /tmp/checking; sleep 20"]
    server.host.run("rm -f /tmp/checking")
    run = subprocess.Popen([*COMMAND, "run", *map(str, words), *check], stdout=subprocess.DEVNULL)
    try:
        sign = "/var/tmp/orchestrator-copies.*/copy1-*" if moment == "as it starts" else "/tmp/checking"
        eventually(lambda: server.host.attempt(f"ls -d {sign}").returncode == 0)
    finally:
        os.kill(run.pid, signal.SIGKILL)
        run.wait()
    eventually(lambda: as_it_stands(server) == found)
