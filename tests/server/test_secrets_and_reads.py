"""Secrets, prompts and reads, on one real llama-server through a real sshd."""

import json
import os
import re
import shlex
import stat
import subprocess
from pathlib import Path

import pytest

from orchestrator.transcript.redaction import MASK
from tests.support import acls
from tests.support.launching import invoke
from tests.transcript.secrecy.test_cases import cases, filled

pytestmark = [pytest.mark.slow, pytest.mark.engine]

KEYS = ["Fl4g9c1d77aaQ", "S3cond51be02c6Z"]
VARIABLES = {
    "HF_TOKEN_2": "Zq81xv0PLm39Kd2",
    "API_KEY_PROD": "Pr0d-77e0a1",
    "HF_ENDPOINT": "https://T0k3nAb9Xy71Qw2e@hub.example",
    "LLAMA_MIRROR": "https://b.example/m.gguf?X-Amz-Signature=9f8e7d6c5b4a39281706",
}
OF_THE_LAUNCH = [*KEYS, "Zq81xv0PLm39Kd2", "Pr0d-77e0a1", "T0k3nAb9Xy71Qw2e", "9f8e7d6c5b4a39281706"]
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
PLAYBOOK = """
name: look-around
description: Sends a few short requests, and reads the launch and the log.
vars:
  prompts: {type: prompts_file, help: Your own prompts.}
symptom:
  measure: {tool: benchmark, prompts: "{{ prompts }}", max_tokens: 3}
  metric: tok_s
  healthy_if: tok_s > 0
facts:
  server: {tool: server_inspect}
  log: {tool: server_logs, lines: 500}
hypotheses:
  - id: no-log
    claim: The server logs nothing.
    suspect_if: not log.lines
    remedy: Give it a log.
"""


@pytest.fixture(scope="module")
def server(shared_host):
    variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in VARIABLES.items())
    shared_host.start("--api-key", ",".join(KEYS), "--alias", f"smol@{REVISION}", before=variables)
    return shared_host


def tool(server, name, *options, **args):
    return server.command("tool", name, "--args", json.dumps(args), *server.target(), *options)


def all_that_was_kept(server, done):
    """What the run printed, its folder, and its page."""
    folder, page = server.runs / done["run"], server.folder / "page.html"
    assert invoke("replay", folder, "--html", page).returncode == 0
    return "\n".join([json.dumps(done), page.read_text(), *map(Path.read_text, folder.iterdir())])


def test_a_playbook_run_keeps_no_secret_and_only_the_prompts_that_it_sent(server):
    playbook, prompts = server.folder / "look.yaml", server.folder / "prompts.csv"
    playbook.write_text(PLAYBOOK)
    prompts.write_text("id,question\n" + "".join(f"{n},Riddle {n}?\n" for n in range(4000)))

    done = server.command("run", playbook, "--var", f"prompts={prompts}", *server.target(), "--read-only")

    kept, folder = all_that_was_kept(server, done), server.runs / done["run"]
    assert done["outcome"] == "healthy" and MASK.search(kept) and REVISION in kept
    assert [secret for secret in OF_THE_LAUNCH if secret in kept] == []
    assert sorted(int(n) // 500 for n in set(re.findall(r"Riddle (\d+)", kept))) == list(range(8))
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]} == {0o700, 0o600}


@pytest.mark.parametrize("name", ["file_read", "ssh_exec"])
def test_no_planted_secret_is_shown_from_a_file_or_the_process(server, name):
    texts, planted = zip(*map(filled, cases("planted.txt")), strict=True)
    (notes := server.folder / "notes.txt").write_text("\n\n".join(texts))
    command = f"cat {notes} /proc/{server.pid}/environ /proc/{server.pid}/cmdline"
    whole_file = {"path": str(notes), "end": len(notes.read_text().splitlines())}

    done = tool(server, name, **(whole_file if name == "file_read" else {"command": command}))

    kept, secrets = all_that_was_kept(server, done), [each for values in planted for each in values]
    assert len(MASK.findall(str(done["result"]))) >= len(texts)  # one mask may cover two secrets
    assert [secret for secret in secrets + OF_THE_LAUNCH if secret in kept] == []


def test_everyday_reads_run_with_no_approval(server):
    subprocess.run(f"gzip -c {server.log} > old.log.gz", shell=True, cwd=server.work, check=True)
    reads = {
        f"taskset -cp {server.pid}": "affinity list",
        f"zgrep -o 'model loaded' {server.work}/old.log.gz": "model loaded",
        f"find {server.folder} -name server.log -exec grep -l listening {{}} +": str(server.log),
        f"env -u LLAMA_ARG_PORT {server.program} --version 2>&1": "version:",
    }
    done = tool(server, "ssh_exec", command="; ".join(reads))
    assert [printed for printed in reads.values() if printed not in done["result"]["stdout"]] == []


def test_the_servers_output_and_a_pipe_beside_it_are_not_read(server):
    os.mkfifo(server.work / "requests.log")
    assert not tool(server, "ssh_exec", command=f"cat /proc/{server.pid}/fd/1")["ok"]
    assert "is a pipe" in tool(server, "ssh_exec", command=f"cd {server.work}; cat requests.log")["error"]


def test_a_pattern_finds_a_line_megabytes_back(server):
    with server.log.open("a") as log:
        log.write("srv  update_slots: all slots are idle\n" * 60_000)
    found = tool(server, "server_logs", pattern="server is listening")["result"]
    assert (len(found["lines"]), found["left_out"], found["unsearched_bytes"]) == (1, 0, 0)


def test_an_edit_and_its_undo_keep_an_acl_and_modelscopes_cache_is_left_alone(server):
    own, shared = server.work / "config.json", server.work / ".cache/modelscope/hub/models/a/b/config.json"
    shared.parent.mkdir(parents=True)
    for path in (own, shared):
        path.write_text('{"text_config": null, "hidden_size": 8}')
    acls.let_read(own, 4242)
    found = acls.of(own)

    assert "cache" in tool(server, "file_edit", "--yes", path=str(shared), old="8", new="9")["error"]
    done = tool(server, "file_edit", "--yes", path=str(own), old="8", new="9")
    assert done["ok"] and acls.of(own) == found
    assert server.command("undo", done["run"])["status"] == 0 and acls.of(own) == found
