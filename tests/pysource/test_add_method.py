from textwrap import indent

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.add_method import add_method, method_problem
from tests.support.saved_as import SAVED_AS

CLASS = "class A:\n    x = 'é'\n"
METHOD = '# why\n@cache\ndef m(self):\n    """Says.\n\n    More.\n    """\n    return 1\n'
INSIDE = "\n" + indent(METHOD, "    ")
HELPER = "\n\ndef helper():\n    return A\n"


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    ("before", "after"),
    [(CLASS + "\n\n" + METHOD, CLASS + INSIDE), (CLASS + HELPER + INSIDE, CLASS + INSIDE + HELPER)],
    ids=["outside", "nested"],
)
def test_a_dead_method_is_moved_in(saved_as, before, after):
    before, after = map(SAVED_AS[saved_as], (before, after))
    assert add_method(before, "A", "m", "def m(self): ...") == after
    assert method_problem(before, after, "A", "m") is None


@pytest.mark.parametrize("saved_as", ["plain", "crlf", "latin-1"])
@pytest.mark.parametrize("code", [METHOD, INSIDE, METHOD.replace("\n", "\r\n")])
def test_given_code_is_inserted_and_another_class_keeps_its_own(saved_as, code):
    other, save = "class B:\n    def m(self): ...\n", SAVED_AS[saved_as]
    after = add_method(save(CLASS + other), "A", "m", code)
    assert after == save(CLASS + INSIDE + other)
    assert method_problem(save(CLASS + other), after, "A", "m") is None


def test_moving_leaves_the_value_of_a_long_string_alone():
    namespace = {}
    exec(add_method(f'{CLASS}def m(self):\n    return """a\n b"""\n'.encode(), "A", "m", None), namespace)
    assert namespace["A"]().m() == "a\n b"


@pytest.mark.parametrize(
    ("source", "code", "said"),
    [
        (CLASS + INSIDE, METHOD, "already defines"),
        (CLASS + "class B:\n    def m(self): ...\n", None, "no dead copy"),
        (CLASS, "def other(self): ...", "must be one"),
        (CLASS, "def m(self): ...\nx = 1", "must be one"),
        (CLASS, "def m(self:", "does not parse"),
        (CLASS, "def m(self):\n    await x", "does not compile"),
        ("class A: pass\n", METHOD, "`class` line"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(source, code, said):
    with pytest.raises(ToolError, match=said):
        add_method(source.encode(), "A", "m", code)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (CLASS, CLASS, "does not define"),
        (CLASS + HELPER, CLASS + HELPER + INSIDE, "does not define"),
        (CLASS + HELPER, CLASS + INSIDE, "code other than"),
        (
            CLASS + "class B:\n    y = 1\n" + INSIDE,
            CLASS + INSIDE + "class B:\n    y = 1\n",
            "code other than",
        ),
        (CLASS + METHOD, CLASS + INSIDE.replace("1", "2"), "changed as it was moved"),
    ],
)
def test_verification_catches_a_wrong_result(before, after, said):
    assert said in method_problem(before.encode(), after.encode(), "A", "m")
