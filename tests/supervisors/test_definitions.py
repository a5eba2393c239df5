"""Reading and editing a launch where its owner wrote it. No supervisor is needed."""

import json
import random
import shlex

import pytest

from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import CannotChangeError, Route
from orchestrator_tools.supervisors.docker import compose_file
from orchestrator_tools.supervisors.systemd import unit_files
from orchestrator_tools.values.launch import Launch


def change(before, after, old_env=None, new_env=None):
    sides = [(before, old_env or {}), (after, new_env or {})]
    launches = [
        Launch(engine="llamacpp", argv=["llama-server", *shlex.split(line)], env=env, cwd="/")
        for line, env in sides
    ]
    return Change.between(*launches)


def changed(command, difference, script=None):
    words = shlex.split(command)
    return Route.follow(words, {}, "/", lambda path: script).changed(words, difference)


def changed_lines(diff):
    return [line for line in diff.splitlines()[2:] if line[0] in "+-"]


def test_a_change_shows_only_the_flags_and_variables_that_differ():
    difference = change("-m a -c 512 --mlock", "-m a -c 1024", {"HOME": "/a"}, {"GGML_X": "a b"})
    assert difference.as_diff() == "- -c 512\n- --mlock\n+ -c 1024\n+ GGML_X='a b'"


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ("llama-server -c 512 --api-key ${KEY}", "llama-server -c 1024 --api-key ${KEY}"),
        ("llama-server -c ${CONTEXT} -t 1", "llama-server -c 1024 -t 1"),
        ("llama-server $ARGS", "llama-server $ARGS -c 1024"),
        ("taskset -c 512 llama-server -c 512", "taskset -c 512 llama-server -c 1024"),
        (
            """sh -c 'cd /m && exec llama-server -c 512 --api-key "$KEY" >> log 2>&1'""",
            """sh -c 'cd /m && exec llama-server -c 1024 --api-key "$KEY" >> log 2>&1'""",
        ),
    ],
)
def test_only_the_changed_flag_is_rewritten(written, wanted):
    assert changed(written, change("-c 512 --api-key k", "-c 1024 --api-key k")) == shlex.split(wanted)


def test_a_value_stays_text_inside_a_shell_command():
    odd = "a b; $(touch x) 'q'"
    *_, script = changed("sh -c 'llama-server -t 1'", change("-t 1", f"-t 1 --alias {shlex.quote(odd)}"))
    assert shlex.split(script) == ["llama-server", "-t", "1", "--alias", odd]


def test_a_script_that_passes_its_arguments_on_is_given_the_flag():
    script = 'exec /opt/llama-server -c 512 "$@"\n'
    assert changed("/run.sh -t 1", change("-c 512 -t 1", "-c 9 -t 1"), script) == [
        "/run.sh",
        "-t",
        "1",
        "-c",
        "9",
    ]


@pytest.mark.parametrize(
    ("script", "after"),
    [
        ("llama-server -c 512\n", "-c 9"),
        ('llama-server "$@" -c 512\n', "-c 9"),
        ('llama-server -c 512 "$@"', ""),
    ],
)
def test_a_flag_that_only_the_script_can_change_is_refused(script, after):
    with pytest.raises(CannotChangeError, match=r"/run\.sh"):
        changed("/bin/sh /run.sh", change("-c 512", after), script)


def test_a_script_is_read_with_its_variables_and_gets_a_diff_in_its_own_layout():
    script = """#!/bin/bash
# llama-server --old
BIN=/opt/llama-server
cd /srv
echo starting llama-server
nohup "$BIN" -m "${MODEL:-m.gguf}" \\
    -c 512 \\
    --port 9 > log 2>&1 &
"""
    route = Route.follow(["/run.sh"], {}, "/", lambda path: script)
    assert (route.argv, route.cwd) == (shlex.split("/opt/llama-server -m m.gguf -c 512 --port 9"), "/srv")
    diff = route.script.diff(change("-c 512", "-c 1024", {}, {"GGML_X": "1"}))
    assert changed_lines(diff) == ["+export GGML_X=1", "-    -c 512 \\", "+    -c 1024 \\"]


def test_a_unit_that_runs_a_container_is_not_taken_for_the_server():
    assert (
        Route.follow(shlex.split("docker run img llama-server -c 5"), {}, "/", lambda path: None).argv is None
    )


def test_a_configuration_that_holds_a_servers_command_is_not_taken_for_a_script():
    files = {"/etc/swap.yaml": "models:\n  small:\n    cmd: llama-server --port ${PORT} -m a.gguf\n"}
    assert Route.follow(["llama-swap", "--config", "/etc/swap.yaml"], {}, "/", files.get).argv is None


def test_any_word_and_variable_survives_systemds_quoting():
    chance = random.Random(17)
    for _ in range(300):
        words = ["".join(chance.choices("a ;'\"\\$%{}\n\té#", k=chance.randint(1, 6))) for _ in range(3)]
        line = " ".join(unit_files.quoted(unit_files.escaped(word)) for word in words)
        read = unit_files.ExecStart.among({"unit": f"[Service]\nExecStart={line}\nType=exec\n"}).command
        assert [word.replace("%%", "%") for word in unit_files.with_variables(read, {})] == words
        variables = {"A": words[0], "B": words[1]}
        assert unit_files.variables_in(unit_files.variables_text(variables)) == variables


def test_the_last_exec_start_is_in_force():
    files = {
        "unit": "ExecStart=/a 1\n",
        "drop-in": "#ExecStart=/c\nExecStart=\nExecStart=/b \\\n# note\n  2\n",
    }
    found = unit_files.ExecStart.among(files)
    assert (found.path, found.command) == ("drop-in", ["/b", "2"])


@pytest.mark.parametrize(
    ("written", "lines"),
    [
        ("-m m -c 512  # small", ["-    command: -m m -c 512  # small", "+    command: -m m -c 9  # small"]),
        (">\n      -m m\n      -c 512", ["-      -c 512", "+      -c 9"]),
        ('[-m, m, -c, "512"]', ['-    command: [-m, m, -c, "512"]', '+    command: [-m, m, -c, "9"]']),
        ('\n      - -m\n      - m\n      - -c\n      - "512"', ['-      - "512"', '+      - "9"']),
    ],
)
def test_a_compose_file_gets_a_diff_in_its_own_layout(written, lines):
    text = f"services:\n  llm:\n    image: x\n    command: {written}\n    init: true\n"
    command = ["-m", "m", "-c", "9"] if written[0] in "[\n" else "-m m -c 9"
    assert changed_lines(compose_file.diff({"c.yaml": text}, "llm", {"command": command})) == lines


@pytest.mark.parametrize("written", ["", "    environment:\n      A: b\n", "    environment:\n      - A=b\n"])
def test_a_variable_joins_a_compose_files_others(written):
    text = f"services:\n  llm:\n    image: x\n{written}"
    (line,) = changed_lines(compose_file.diff({"c.yaml": text}, "llm", {"environment": {"GGML_X": "1"}}))
    assert line.startswith("+") and ("GGML_X=1" in line or json.dumps("1") in line)


@pytest.mark.parametrize(
    ("moves", "folder"),
    [
        ("cd /opt; cd llm", "/opt/llm"),
        ('cd "$(dirname "$0")"', None),
        ("cd ~/llama.cpp; cd build", None),
        ("cd $UNKNOWN/x; cd /opt", "/opt"),
    ],
)
def test_a_scripts_folder_is_known_or_unknown_and_never_guessed(moves, folder):
    script = f"#!/bin/sh\n{moves}\nexec ./llama-server -m a.gguf\n"
    assert Route.follow(["/run.sh"], {}, "/", lambda path: script).cwd == folder
