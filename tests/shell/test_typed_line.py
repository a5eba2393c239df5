import pytest

from orchestrator_tools.errors import UserError
from orchestrator_tools.shell.typed_line import TypedLine, read_typed_line

SERVE = ["vllm", "serve", "m"]


def read(line):
    return read_typed_line(line, "/home/me")


@pytest.mark.parametrize("opening", ["", "cd /srv && "])
@pytest.mark.parametrize(
    "ending",
    ["> a.log 2>&1 &", ">>a.log", "&> a.log", "2>a.log", "2>&1 | tee -a a.log", "</dev/null >'a.log'"],
)
def test_the_log_is_where_the_output_goes(opening, ending):
    typed = read(f"{opening}vllm serve m {ending}")
    assert (typed.argv, typed.log) == (SERVE, "a.log")


def test_the_folder_the_variables_and_the_home_are_read():
    typed = read("cd ~/srv && A='1 2' nohup env B=~/b vllm serve ~/m --x C=3 2>&1")
    argv = ["vllm", "serve", "/home/me/m", "--x", "C=3"]
    assert typed == TypedLine(argv, {"A": "1 2", "B": "/home/me/b"}, "/home/me/srv", None)


@pytest.mark.parametrize("word", ["> 5", "| a", "&", "a;b", "{{ a }}\n# b\n"])
def test_a_quoted_word_is_no_redirection(word):
    assert read(f"vllm serve m --stop '{word}' --port 1").argv == [*SERVE, "--stop", word, "--port", "1"]


@pytest.mark.parametrize("between", [" \\\n  ", "\n  ", " # mine\n", " > a.log "])
def test_no_flag_is_lost_after_a_line_break_or_a_redirection(between):
    assert read(f"cd /srv && vllm serve m{between}--port 1").argv == [*SERVE, "--port", "1"]


@pytest.mark.parametrize(
    "line", ["vllm serve 'm", 'vllm serve "m', "llama-server -ot ffn_(up|down)=CPU -c 1"]
)
def test_a_line_that_a_shell_would_refuse_is_refused(line):
    with pytest.raises(UserError, match="Check its quotes"):
        read(line)
