"""A restart by hand deploys nothing but our change, on a real llama-server through a real sshd."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import llama, parts
from tests.support.launching import invoke, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.engine]

TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def start_with_template(host):
    (host.folder / "v1").mkdir()
    (host.folder / "v1" / "chat.jinja").write_text(TEMPLATE)
    (host.folder / "current").symlink_to("v1")
    host.start("--chat-template-file", host.folder / "current" / "chat.jinja")
    return host.folder / "v1" / "chat.jinja"


def edit(host, path, old, new):
    args = json.dumps({"path": str(path), "old": old, "new": new})
    done = host.command("tool", "file_edit", "--args", args, *host.target(), "--yes")
    assert done["ok"], done
    return done


def test_each_way_of_swapping_a_file_is_named_until_it_is_accepted(host):
    template = start_with_template(host)
    (host.folder / "v1" / "notes.txt").write_text("beside it, and read by nobody")
    assert host.command("tool", "server_inspect", *host.target())["result"]["cannot_restart"] is None

    subprocess.run(["cp", "-a", "v1", "v2"], cwd=host.folder, check=True)
    subprocess.run(["mv", "v2/chat.jinja", template], cwd=host.folder, check=True)  # its old mtime stays
    subprocess.run(["ln", "-sf", parts.gguf_model("360M"), host.model], check=True)
    refusal = host.refused_restart()
    assert f"{template} (--chat-template-file) was changed" in refusal and "--accept-changed" in refusal
    assert f"{host.model} (--model) is a link that was moved" in refusal
    assert host.command("tool", "server_inspect", *host.target())["result"]["cannot_restart"] == refusal

    done = host.restart("--accept-changed")
    assert done["ok"] and str(host.model) in host.warnings(done)

    shutil.copytree(host.folder / "v1", host.folder / "v3")
    subprocess.run(["ln", "-sfn", "v3", host.folder / "current"], check=True)
    pid, refused = host.pid, host.command("undo", done["run"])
    assert (refused["status"], host.pid) == (3, pid) and "current" in refused["left_changed"][0]["why"]

    host.stop()
    assert host.command("undo", done["run"])["status"] == 0 and host.is_up()


def test_our_own_edit_is_no_difference_and_hides_nobodys(host):
    template = start_with_template(host)
    ours = edit(host, template, "{% endfor %}", "{% endfor %}!")
    assert host.restart()["ok"]
    assert host.command("undo", ours["run"])["status"] == 0 and template.read_text() == TEMPLATE
    assert host.restart(args={})["ok"]

    template.write_text(f"Theirs. {TEMPLATE}")
    edit(host, template, "{% endfor %}", "{% endfor %}!")
    assert str(template) in host.refused_restart()


def test_what_the_start_itself_writes_is_no_difference_and_its_log_is_kept(host):
    log = host.work / "own.log"
    line = host.line("--chat-template-file", "made.jinja", "--log-file", log.name)
    host.shell(f"(sleep 0.5; echo '{TEMPLATE}' > made.jinja; exec {line} &> /dev/null) &")
    host.ask()
    wait_until(lambda: "prompt eval time" in log.read_text())
    before = log.read_text()

    done = host.restart()
    assert done["ok"] and f"{log}.history" in host.warnings(done), done
    assert host.command("undo", done["run"])["status"] == 0

    history = (host.work / "own.log.history").read_text()
    assert history.startswith(before) and history.count("listening on") == 2
    assert log.read_text().count("listening on") == 1


@pytest.mark.parametrize("own_session", [False, True])
def test_a_server_whose_parent_may_own_it_is_left_alone(host, own_session):
    parent = host.folder / "ollama"
    parent.symlink_to(sys.executable)
    code = f"import subprocess, sys; subprocess.run(sys.argv[1:], start_new_session={own_session})"
    host.shell(f"{parent} -c '{code}' {host.line()} >> {host.log} 2>&1 &")
    assert "ollama -c" in host.refused_restart("--accept-changed")

    assert host.command("tool", "crash_check", *host.target(), "--yes")["ok"]
    host.stop()
    assert host.restart()["status"] == 2  # its launch was not kept, to start by hand


def test_a_child_of_the_router_is_left_to_it(host):
    host.shell(f"{host.program} --models-dir . -t 1 -c 256 --port {host.port} >> {host.log} 2>&1 &")
    ask = json.dumps({"model": "model", "prompt": "Hi", "n_predict": 1}).encode()
    llama.direct.open(f"http://127.0.0.1:{host.port}/completion", ask, timeout=120).close()
    with llama.direct.open(f"http://127.0.0.1:{host.port}/models") as listed:
        (words,) = [each["status"]["args"] for each in json.load(listed)["data"] if each["id"] == "model"]
    router, host.port = host.port, int(words[words.index("--port") + 1])
    pid = host.pid

    done = invoke(*host.restart_words(), "--transcripts", host.runs)

    assert done.returncode == 2 and f"the router on port {router}" in done.stderr and host.pid == pid


@pytest.mark.parametrize(
    ("library", "is_named"),
    [
        (".cache/sglang/triton/XU5DT2AO5BD5AEHEYGLPP5LRDFHHCUEJT4LGDVLB4STXUGVGHFPA/cuda_utils.so", False),
        (f"builds/{'3c585b3a' * 5}/libplugin.so", True),
        (".cache/uv/archive-v0/Zq81xv0PLm39Zq81xv0PL/torch/lib/libtorch.so", True),
    ],
)
def test_a_kernel_that_two_starts_compiled_at_once_is_no_difference(host, library, is_named):
    path, real = host.folder / library, next(Path("/usr/lib").glob("*/libz.so.1"))
    path.parent.mkdir(parents=True)
    shutil.copy(real, path)
    host.start(before=f"LD_PRELOAD={path}")
    Path(shutil.copy(real, host.folder / "new")).replace(path)
    obstacle = host.command("tool", "server_inspect", *host.target())["result"]["cannot_restart"]
    assert (f"{path} (a library that it has loaded)" in (obstacle or "")) == is_named
