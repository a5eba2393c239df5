"""Real regressions between conda-forge's builds of llama.cpp."""

import json
import os
import shlex

import pytest

from tests.support import llama, parts
from tests.support.builds import (
    NEARLY_FULL,
    check_options,
    command_on,
    programs,
    stopping_what_runs_in,
)
from tests.support.running import as_json, events_of, orchestrator, run_playbook
from tests.support.terminal import Terminal

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]


def flags(*more):
    return ["-m", parts.gguf_model("135M"), "-t", 1, "-c", 256, "-np", 1, *more]


def failing_check(folder, server, builds, *words):
    where = ["--local", "--port", server.port, "--var", f"builds={','.join(builds)}"]
    with stopping_what_runs_in(folder, server.port):
        result, found = run_playbook(folder, "failing_check", *where, "--yes", *words, timeout=850)
        return result | {"argv": command_on(server.port)}, found["build-regression"]


@pytest.mark.heavy
def test_the_two_builds_are_named_and_the_upgrade_is_kept_with_the_old_default(tmp_path):
    builds = programs(5649, 6191, 6402, 7700)
    with llama.llama_server(tmp_path, *flags()) as server:
        result, found = failing_check(tmp_path, server, builds, *check_options(tmp_path))
    assert (result["outcome"], result["argv"]) == ("fixed", [*server.argv, "--context-shift"])
    assert (result["builds"]["last_good"], result["builds"]["first_bad"]) == (builds[1], builds[2])
    assert found["status"] == "confirmed" and "--context-shift" in found["remedy"]
    assert "go back" not in result["report"] and result["restarts"] <= 8
    assert not any("--no-slots" in str(each) for each in events_of(result) if each.type == "prepared")

    assert orchestrator(tmp_path, "replay", "last", "--bug-report", tmp_path / "bug.md").returncode == 0
    report = (tmp_path / "bug.md").read_text()
    assert "conda package 6191" in report and "conda package 6402" in report
    assert NEARLY_FULL["prompt"] in report and "tokens_predicted" in report
    print(result["report"], report)


@pytest.mark.heavy
def test_a_command_that_only_passes_or_fails_is_proved_within_the_default_restarts(tmp_path):
    builds = programs(5649, 6191, 6402, 7700, 9222)
    ask = f"curl -s $ORCHESTRATOR_URL/completion -d {shlex.quote(json.dumps(NEARLY_FULL))}"
    parts.program("curl")
    with llama.llama_server(tmp_path, *flags()) as server:
        check = f"""check={ask} | grep -q '"tokens_predicted":20'"""
        result, _ = failing_check(tmp_path, server, builds, "--var", check)
    assert (result["outcome"], result["argv"]) == ("fixed", [*server.argv, "--context-shift"])
    assert (result["builds"]["last_good"], result["builds"]["first_bad"]) == (builds[1], builds[2])
    print(result["report"])


def test_yes_alone_leaves_no_server_on_another_build(tmp_path):
    old = str(tmp_path / "llama-server")
    os.symlink(parts.llama_server(), old)
    with llama.llama_server(tmp_path, *flags()) as server, stopping_what_runs_in(tmp_path, server.port):
        restart = ["tool", "server_restart", "--args", json.dumps({"build": old}), "--local", "--yes"]
        refused = as_json(tmp_path, *restart, "--port", server.port)
        assert not refused["ok"] and "--keep-build" in refused["error"]
        with Terminal(tmp_path, *restart[:-1], "--port", server.port) as terminal:
            terminal.sees("Go ahead?")
            terminal.enter("always", then="Leave the server running on")
            terminal.sees("Go ahead?", 2)
            terminal.type("n\r")
            assert terminal.exit_status() != 0
        assert llama.listeners(server.port) == {server.pid}

        done = as_json(tmp_path, *restart, "--port", server.port, "--keep-build")
        assert command_on(server.port) == [old, *server.argv[1:]]
        assert done["server"]["launch_changes"] == [f"its program was {server.argv[0]}, and is {old}"]
        assert as_json(tmp_path, "undo", done["run"])["left_changed"] == []
        assert command_on(server.port) == server.argv


def test_a_build_that_is_not_there_or_lacks_a_flag_costs_no_restart(tmp_path):
    (old,) = programs(6191)
    with llama.llama_server(tmp_path, *flags("--cache-ram", 0)) as server:
        where = ["--local", "--port", server.port, "--yes"]
        run = ["run", "failing_check", *where, *check_options(tmp_path), "--var"]
        mistyped = orchestrator(tmp_path, *run, f"builds={old}x")
        assert mistyped.returncode == 2 and f"there is no {old}x" in " ".join(mistyped.stderr.split())

        result = as_json(tmp_path, *run, f"builds={old}", "--max-restarts", 1)
    (found,) = [each for each in result["hypotheses"] if each["id"] == "build-regression"]
    assert found["status"] == "skipped" and "It has no --cache-ram" in found["reason"]


@pytest.mark.heavy
def test_a_chat_prompt_that_grew_is_traced_to_the_default_of_jinja(tmp_path):
    """Its Jinja template gives this model a system prompt, which the built-in ChatML does not."""
    builds = programs(6191, 6402, 7700)
    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    with llama.llama_server(tmp_path, *flags()) as server:
        check = check_options(tmp_path, chat, r'"prompt_tokens": ?1?\d\b')
        result, _ = failing_check(tmp_path, server, builds, *check)
    print(result["report"])
    assert (result["builds"]["last_good"], result["builds"]["first_bad"]) == (builds[1], builds[2])
    assert (result["outcome"], result["argv"]) == ("fixed", [*server.argv, "--no-jinja"])


@pytest.mark.heavy
def test_the_references_build_is_tried_unasked_on_copies(tmp_path):
    (old,) = programs(6191)
    (tmp_path / "good").mkdir()
    with (
        llama.llama_server(tmp_path / "good", *flags(), program=old) as good,
        llama.llama_server(tmp_path, *flags()) as server,
    ):
        words = ["--local", "--port", server.port, "--against", good.port, "--copies", 3, "--yes"]
        result, found = run_playbook(
            tmp_path, "failing_check", *words, *check_options(tmp_path), "--max-restarts", 0, timeout=850
        )
        assert llama.listeners(server.port) == {server.pid}
    assert (result["outcome"], result["builds"]["last_good"]) == ("diagnosed", old), result["report"]
    assert "--context-shift" in found["build-regression"]["command"]
