import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator_tools.errors import ToolError
from orchestrator_tools.shell.quoting import fill

SYNTAX = [*"'\"\\$`;&|<>(){}[]*?~#!= \t\n\ré", "$(echo x)", "$HOME", "\\\n", "a", "EOF"]
values = st.lists(st.sampled_from(SYNTAX), max_size=8).map("".join)

# Shell text for one argument, and the argument that it must become.
PLACES = [
    ("@", "@"),
    ("a@b", "a@b"),
    ("'a @ \"b'", 'a @ "b'),
    ('"a \'@ \\"b"', "a '@ \"b"),
    ('"$unset@"', "@"),
    ("a#@", "a#@"),
    ("\\'@", "'@"),
    ("\\$@", "$@"),
    ('"$(printf %s. @)"', "@."),
    ('"$( (printf %s "@.") )"', "@."),
    ('"$(echo a)@"', "a@"),
    ("$(echo a)#@", "a#@"),
    ("${unset:-a}$((1 + 1))`echo b`@", "a2b@"),
    ("2>&1 \\\n @", "@"),
]


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["bash", "sh"])
@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(st.lists(st.tuples(st.sampled_from(PLACES), values), min_size=1, max_size=5))
def test_a_real_shell_reads_each_value_as_exactly_its_text(tmp_path_factory, shell, holes):
    template = "# it's a comment\nprintf '%s\\0' " + " ".join(text for (text, _), _ in holes)
    command = fill(template.split("@"), [value for _, value in holes])
    done = subprocess.run([shell, "-c", command], cwd=tmp_path_factory.getbasetemp(), capture_output=True)
    assert done.stdout.decode().split("\0")[:-1] == [want.replace("@", value) for (_, want), value in holes]


@pytest.mark.parametrize(
    ("template", "named"),
    [
        ("cat <<EOF\n@\nEOF", "heredoc"),
        ("ls # @", "comment"),
        ("ls;#@", "comment"),
        ("ls \\\n#@", "comment"),
        ("echo `echo @`", "backticks"),
        ('echo "`echo @`"', "backticks"),
        ("echo $((1 + @))", "arithmetic"),
        ("((@))", "arithmetic"),
        ("echo $[@]", "arithmetic"),
        ("[[ @ -eq 1 ]]", "[["),
        ("a[@]=1", "subscript"),
        ("echo ${a:-@}", "${"),
        ("echo $'@'", "$'"),
        ("echo \\@", "backslash"),
        ('echo "\\@"', "backslash"),
        ("echo $@", "`$`"),
        ("echo $\\\n@", "`$`"),
        ("echo >&@", ">&"),
        ('echo "$(case a in a) echo @;; esac)"', "case"),
        ("bash -lc 'echo @'", "sh -c"),
        ("eval echo @", "eval"),
    ],
)
def test_a_hole_where_quotes_do_not_hold_is_refused(template, named):
    with pytest.raises(ToolError) as refusal:
        fill(template.split("@"), ["x"])
    assert named in str(refusal.value)


def test_a_value_may_be_an_argument_of_an_inner_shell():
    command = fill(["sh -c 'echo \"$1\"' sh ", ""], ["$(echo x)"])
    assert subprocess.check_output(["sh", "-c", command]) == b"$(echo x)\n"


def test_text_after_the_last_value_is_free():
    assert fill(["cat ", " - <<EOF\n`date`\nEOF"], ["a b"]) == "cat 'a b' - <<EOF\n`date`\nEOF"


def test_a_nul_in_a_value_is_refused():
    with pytest.raises(ToolError, match="NUL"):
        fill(["echo ", ""], ["a\0b"])
