import os
import subprocess
from types import SimpleNamespace

import pytest

from orchestrator_tools.context import Context
from orchestrator_tools.diagnostics import log_lines
from orchestrator_tools.errors import ToolError


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("git -C repo status --short", " M edited\n"),
        ("timeout 60 git -C repo status --short", " M edited\n"),
        ("git --no-pager -C repo diff --name-only", "edited\n"),
        ("cd repo && git describe --tags --dirty", "v1-dirty\n"),
        ("timeout 60 git -C repo diff --name-only", "edited\n"),
        ("cd repo; env -u GIT_OPTIONAL_LOCKS git status --short", " M edited\n"),
        ("find repo -maxdepth 0 -exec git -C {} diff --name-only ';'", "edited\n"),
        ('echo "é $(LC_ALL=C git -C repo diff --name-only)"; git -C repo describe --tags', "é edited\nv1\n"),
    ],
)
def test_git_answers_rightly_and_leaves_its_index_alone(probe, tmp_path, command, printed):
    (repo := tmp_path / "repo").mkdir()
    commit = "git -c user.name=a -c user.email=a@b commit -qm one"
    made = f"git init -q; echo a | tee edited >touched; git add .; {commit}; git tag v1; echo b >>edited"
    subprocess.run(f"{made}; touch -d 2001-01-01 touched", shell=True, cwd=repo, check=True)
    index = (repo / ".git/index").read_bytes()
    assert probe("ssh_exec", command=f"cd {tmp_path}; {command}")["stdout"] == printed
    assert (repo / ".git/index").read_bytes() == index


@pytest.mark.parametrize(
    "command",
    [
        "head -1 FOLDER/*.log",
        "cd FOLDER && head -1 out.log",
        "cd FOLDER/..; cd NAME; head -1 < out.log",
        'DIR=FOLDER; head -1 "$DIR/out.log"',
        'cd FOLDER; for f in *.log; do head -1 "$f"; done',
    ],
)
def test_a_named_pipe_keeps_its_lines(probe, tmp_path, command):
    os.mkfifo(tmp_path / "out.log")
    pipe = os.open(tmp_path / "out.log", os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, b"line\n")
    with pytest.raises(ToolError, match="is a pipe"):
        probe("ssh_exec", command=command.replace("FOLDER", str(tmp_path)).replace("NAME", tmp_path.name))
    assert os.read(pipe, 99) == b"line\n"
    os.close(pipe)


def test_a_pattern_finds_a_line_far_back_and_says_what_it_left_out(probe, tmp_path, monkeypatch):
    log = tmp_path / "server.log"
    log.write_text("\0" * 5000 + "CUDA error 1\nCUDA error 2\n" + "decode batch, all is well\n" * 100_000)
    server = SimpleNamespace(launch=SimpleNamespace(logs=[str(log)]), log=None)
    monkeypatch.setattr(Context, "server", lambda context: server)
    found = probe("server_logs", pattern="^CUDA", lines=1)
    assert found == {"lines": ["CUDA error 2"], "left_out": 1, "unsearched_bytes": 0}
    assert probe("server_logs", lines=2)["left_out"] == 100_000
    monkeypatch.setattr(log_lines, "SEARCHED_BYTES", 1 << 20)
    assert probe("server_logs", pattern="CUDA")["unsearched_bytes"] > 1 << 20
