"""The diff for a user's start script. Bash runs each patched script, and shows what it then starts."""

import shlex
import subprocess

import pytest

from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.own_script import script_in
from orchestrator_tools.values.launch import Launch

FOUND = "llama-server -m m.gguf --top-k 1 -c 512"
SCRIPTS = {
    "on the line": f"{FOUND}\n",
    "an array": "ARGS=(\n  -m m.gguf  # small\n  --top-k 1\n  # kept\n  -c 512\n)\n"
    'llama-server "${ARGS[@]}"\n',
    "added if": "A=(-m m.gguf)\nif true; then A+=(--top-k 1); fi\n[ -z x ] && A+=(-v)\n"
    'llama-server "${A[@]}" -c 512\n',
    "branches": "if true; then A=(--top-k 1 -c 512); else A=(--top-k 9 -c 4096); fi\n"
    'llama-server -m m.gguf "${A[@]}"\n',
    "one line": 'A="--top-k 1"; llama-server -m m.gguf $A -c 512\n',
    "a text": 'FLAGS="--top-k 1 -c 512"\nllama-server -m m.gguf $FLAGS\n',
    "the whole command": 'declare -a C=(llama-server -m m.gguf)\nC+=(--top-k 1 -c 512)\n"${C[@]}"\n',
}


def launch(line, **env):
    return Launch(engine="llamacpp", argv=shlex.split(line), cwd="/", env=env, changed_env=env)


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.parametrize(
    "wanted", ["llama-server -m m.gguf -c 512", "llama-server -m m.gguf --top-k 40 -c 1024"]
)
def test_a_flag_is_changed_where_it_is_written(tmp_path, name, wanted):
    script = tmp_path / "start.sh"
    script.write_text(SCRIPTS[name])
    change = Change.between(launch(FOUND), launch(wanted, LLAMA_ARG_THREADS="2"))
    diff = script_in(SCRIPTS[name], script.name, launch(FOUND)).diff(change)

    subprocess.run(["git", "apply", "-p0"], input=f"{diff}\n", cwd=tmp_path, text=True, check=True)
    shown = f'llama-server() {{ echo $LLAMA_ARG_THREADS llama-server "$@"; }}; . {script}'
    assert subprocess.check_output(["bash", "-c", shown], text=True) == f"2 {wanted}\n"
    assert script.read_text().count("#") == SCRIPTS[name].count("#")


def test_a_script_whose_array_holds_other_flags_is_not_this_servers():
    assert script_in('A=(--port 9)\nllama-server "${A[@]}"\n', "/other.sh", launch(FOUND)) is None
    assert script_in(f"C='{FOUND}'\ntmux new -d \"$C\"\n", "/quoted.sh", launch(FOUND)) is None
