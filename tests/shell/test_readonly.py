"""Cases are one a line, with ⏎ for a line end. A refused one ends in ⇒ and words of its reason."""

import random
import subprocess
from pathlib import Path

import pytest

from orchestrator_tools.shell.readonly import why_not_read_only


def cases(name):
    lines = (Path(__file__).parent / "cases" / name).read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines]


@pytest.mark.parametrize("command", cases("reads.txt"))
def test_everyday_reads_pass(command):
    assert why_not_read_only(command) is None


@pytest.mark.parametrize("case", cases("refused.txt"))
def test_anything_else_is_refused_with_the_offending_part(case):
    command, named = case.split(" ⇒ ")
    assert named in (why_not_read_only(command) or "")


@pytest.mark.parametrize(
    "command",
    ["ls\r\n", "ls \0", "ls \ud800", "ls " * 5000, "echo " + "$(echo " * 1000 + ")" * 1000],
    ids=range(5),
)
def test_control_characters_and_outsized_commands_are_refused(command):
    assert why_not_read_only(command)


PIECES = [
    *[
        "echo ",
        "ls ",
        " ",
        " ",
        "a",
        "touch f",
        "touch f",
        ";",
        "\n",
        "|",
        "&&",
        "#",
        " #",
        "\\",
        "\\\n",
        "'",
        '"',
    ],
    *[
        "$",
        "$(",
        "(",
        ")",
        "{ ",
        "}",
        "${a",
        "`",
        ">",
        "<",
        "2",
        ">/dev/null",
        "<<<",
        "$'",
        "=",
        "[ ",
        " ]",
        "!",
    ],
]


def accepted_mixtures(seed, tries):
    chance = random.Random(seed)
    mixtures = {"echo " + "".join(chance.choices(PIECES, k=chance.randint(2, 8))) for _ in range(tries)}
    return sorted(
        text for text in mixtures if ("touch" in text or ">" in text) and not why_not_read_only(text)
    )


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_accepted_mixtures_of_syntax_write_nothing_in_a_real_shell(shell, tmp_path):
    accepted = accepted_mixtures(seed=1, tries=15_000)
    assert len(accepted) > 200
    for command in accepted:
        subprocess.run([shell, "-c", command], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
        assert not list(tmp_path.iterdir()), command
