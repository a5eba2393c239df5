import json

import pytest
import typer

from orchestrator import cli
from tests.support.launching import invoke


def options_that_take_one_value(command, words=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from options_that_take_one_value(inner, (*words, name))
    for option in command.params:
        if isinstance(option, typer.core.TyperOption) and not (option.is_flag or option.multiple):
            yield words, option.opts[0]


def test_no_option_of_any_command_is_dropped_in_silence():
    root = typer.main.get_command(cli.app)
    options = list(options_that_take_one_value(root))
    assert {(("doctor",), "--against"), (("lab", "up"), "--start-seconds")} <= set(options)
    for words, name in options:
        with pytest.raises(cli.UserError, match=f"^{name} is given 2 times"):
            root.main([*words, name, "1", f"{name}=2"], standalone_mode=False)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("doctor --local --against 1 --against 2", "run the command again"),
        ("run high_latency --playbooks --no-playbooks", "--playbooks or --no-playbooks is given 2 times"),
        ("run high_latency --var rate=1 --var rate=2", "The variable rate is given twice"),
        ("doctor --local --var rate=1 --var rate=2", "The variable rate is given twice"),
        ("tool server_restart env.A=1 env.A=2", "env.A is given twice"),
    ],
)
def test_a_repeat_is_bad_input_and_starts_nothing(tmp_path, typed, message):
    done = invoke(*typed.split(), "--transcripts", tmp_path / "runs", "--json")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in json.loads(done.stdout)["error"]
    assert not (tmp_path / "runs").exists()


def test_a_plain_flag_and_different_variables_may_be_repeated():
    done = invoke("check", "high_latency", "--var", "rate=1", "--var", "target=2", "--json", "--json")
    assert done.returncode == 0
