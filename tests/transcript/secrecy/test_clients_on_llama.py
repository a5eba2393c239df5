"""A real llama-server logs what a client sent, and no way of looking at the server shows it."""

import json
import shlex
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import Request

import pytest

from orchestrator.lab.processes import free_port
from tests.support import parts, testhost
from tests.support.launching import invoke
from tests.support.llama import direct, llama_server, model_flags
from tests.support.testhost.deployments import KEY, NAME, Container, Unit, eventually

pytestmark = [pytest.mark.slow, pytest.mark.engine]
TEXT = "ZEBRA's first line\nZEBRA again\n\nand a last ZEBRA"
CHAT = {"messages": [{"role": "user", "content": TEXT}], "max_tokens": 2}
RAW_NEWLINE = json.dumps(CHAT).replace("\\n", "\n")
BODIES = [
    json.dumps(CHAT | {"grammar": 'root ::= "ZEBRA" (\nZEBRA'}),
    json.dumps(CHAT | {"tools": [{"ZEBRA": TEXT}]}),
    json.dumps(CHAT | {"tool_choice": TEXT}),
    json.dumps({"messages": [{"content": TEXT}]}),
    json.dumps(CHAT | {"stream": True, "stop": ["ZEBRA!"]}, indent=2),
    RAW_NEWLINE,
]
MODES = {"default": ([], {}), "verbose": (["-v"], {"LLAMA_SERVER_SLOTS_DEBUG": "1"})}


@pytest.fixture(scope="module", params=MODES)
def server(request, tmp_path_factory):
    flags, env = MODES[request.param]
    with llama_server(tmp_path_factory.mktemp("llama"), *model_flags(), *flags, env=env) as running:
        for body in BODIES:
            with suppress(HTTPError):
                direct.open(Request(f"{running.url}/v1/chat/completions", body.encode())).read()
        direct.open(f"{running.url}/slots").read()
        assert "last read: '\\\"ZEBRA" in running.log.read_text(errors="replace")
        yield running


def shown(port, runs, *words):
    """What the command printed, after a look at that and at all that it wrote."""
    done = invoke(*words, "--local", "--port", port, "--transcripts", runs)
    assert done.stdout, done.stderr
    for text in [done.stdout, done.stderr, *(path.read_text() for path in runs.rglob("*.*"))]:
        assert "ZEBRA" not in text, (words, [line[:300] for line in text.splitlines() if "ZEBRA" in line])
    return done.stdout


def tool(server, runs, name, **args):
    done = json.loads(shown(server.port, runs, "tool", name, "--args", json.dumps(args), "--json"))
    assert done["ok"], done
    return json.dumps(done["result"])


def test_no_tool_shows_it_whole_or_in_pieces(server, tmp_path):
    log, lines = str(server.log), server.log.read_text(errors="replace").split("\n")
    assert "control character U+000A" in tool(
        server, tmp_path, "server_logs", lines=2000, pattern="exception"
    )
    assert '"lines": []' in tool(server, tmp_path, "server_logs", pattern="ZEB+RA")
    assert "client text cut" in tool(server, tmp_path, "grep", pattern="ZEB+RA", path=log)
    alone = lines.index("ZEBRA") + 1
    assert "client text cut" in tool(server, tmp_path, "file_read", path=log, start=alone, end=alone)
    assert "listening" in tool(server, tmp_path, "ssh_exec", command=f"grep listening {log}")
    for command in (
        f"cat {log}",
        f"grep -an 'ZEB.A' {log}",
        f"grep -rao 'ZEB.A.*' {server.log.parent}",
        f"cd {server.log.parent} && sed -n {alone}p ./*.log",
        f"cat {log} | grep -a 'ZEB.A' | cut -c 150-",
    ):
        assert "client text cut" in tool(server, tmp_path, "ssh_exec", command=command)


def test_the_prompts_in_its_slots_are_not_shown(server, tmp_path):
    parts.program("curl")
    assert "n_ctx" in tool(server, tmp_path, "ssh_exec", command=f"curl -s {server.url}/slots")
    tool(server, tmp_path, "ssh_exec", command=f"curl -s {server.url}/slots | grep -o 'ZEB.A[^,]*'")


def test_explain_gives_the_kind_of_error_without_it(server, tmp_path):
    for said in (invoke("explain", server.log, "--json").stdout, tool(server, tmp_path, "explain")):
        assert "ZEBRA" not in said and '"cause": "grammar"' in said


def test_the_run_page_and_bug_report_of_a_death_after_it_do_not_hold_it(server, tmp_path):
    log, runs, port = tmp_path / "dead.log", tmp_path / "runs", free_port()
    lines = server.log.read_text(errors="replace").splitlines(keepends=True)
    ready = next(at for at, line in enumerate(lines) if "listening" in line)
    refused = next(at for at, line in enumerate(lines) if "last read" in line)
    log.write_text("".join(lines[: ready + 1] + lines[refused:]))
    launch = shlex.join([*server.argv[:-1], str(port)])
    shown(port, runs, "run", "crash_or_hang", "--read-only", "--launch", launch, "--log", log)
    (run,) = runs.glob("2*")
    for flag, file in (("--html", tmp_path / "page.html"), ("--bug-report", tmp_path / "bug.md")):
        assert invoke("replay", run, flag, file).returncode == 0
        assert "ZEBRA" not in file.read_text()
    assert "parse error at line 2" in (run / "transcript.jsonl").read_text()


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_neither_journalctl_nor_docker_logs_shows_it(tmp_path):
    head = f"POST /v1/chat/completions HTTP/1.0\r\nAuthorization: Bearer {KEY}\r\n"
    request = f"{head}Content-Length: {len(RAW_NEWLINE)}\r\n\r\n{RAW_NEWLINE}"
    readers = {
        Unit: [
            f"journalctl -u {NAME} -n 3",
            f"journalctl -u {NAME} -o json | tail",
            f"systemctl status {NAME}",
        ],
        Container: [f"docker logs --tail 3 -t {NAME}", f"docker logs {NAME} 2>&1 | grep -an 'ZEB.A'"],
    }
    with testhost.machine() as host:
        for kind, commands in readers.items():
            server = kind(host, tmp_path)
            server.deploy("-c", "512", "-v")
            server.wait_until_up()
            host.run('exec 3<>/dev/tcp/127.0.0.1/$1; printf %s "$2" >&3; cat <&3', server.port, request)
            eventually(lambda command=commands[0]: "last ZEBRA" in host.run(f"{command} 2>&1"))
            assert "parse error" in str(server.result("server_logs"))
            for command in commands:
                # A shell command for a container runs inside it, so these are aimed at the machine.
                said = server.result("ssh_exec", target=("--unit", NAME), command=command)
                assert "client text cut" in said["stdout"] + said["stderr"]
            assert "ZEBRA" not in server.printed
            host.run(f"systemctl stop {NAME}")
