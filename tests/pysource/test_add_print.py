import os
import subprocess
import sys

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.add_print import add_print, print_problem, read_prints
from orchestrator_tools.pysource.cleanup import remove_prints
from orchestrator_tools.pysource.cleanup_check import cleanup_problem
from tests.support.saved_as import SAVED_AS

TAG = "[T-1]"
MODEL = '''class Model:
    def forward(self, x, len=None, repr=None, sys="é", Exception=None):
        """Doubles."""
        y = x * 2
        if y:
            y = y + 0
        return y, sorted(locals())

    def last(self):
        self.done = True
'''
FAKE_TORCH = """
import sys, types
now = types.SimpleNamespace(capturing=False, compiling=False)
torch = sys.modules["torch"] = types.ModuleType("torch")
torch.compiler = types.SimpleNamespace(is_compiling=lambda: now.compiling)
torch.cuda = types.SimpleNamespace(is_initialized=lambda: True)
torch.cuda.is_current_stream_capturing = lambda: now.capturing
torch.distributed = types.SimpleNamespace(get_rank=lambda: 3)
"""


def patched(source=None, **changes):
    arguments = {"function": "Model.forward", "after": "y = x * 2", "expressions": ["x"], "tag": TAG}
    return add_print(source or MODEL.encode(), **(arguments | changes))


def run(source, script, title=sys.executable, **env):
    program = source.decode() + "\nmodel = Model()\n" + script
    environment = {name: value for name, value in os.environ.items() if name != "RANK"} | env
    log = subprocess.check_output(
        [title, "-S"], executable=sys.executable, input=program, text=True, env=environment
    )
    return read_prints(log, TAG)


def xs(prints):
    return [each.values["x"] for each in prints]


def test_it_fires_once_and_each_expression_stands_alone():
    expressions = ["y", "(x, 2.5)", "x > 0", "None", "1 / 0", "sys * 300", "float('nan')", "{'$a': x}"]
    [printed] = run(patched(expressions=expressions), "model.forward(1); Model().forward(2)")
    error = "<error: ZeroDivisionError('division by zero')>"
    values = [2, [1, 2.5], True, None, error, "é" * 200 + "...", "nan", "{'$a': 1}"]
    assert printed.values == dict(zip(expressions, values, strict=True))
    assert printed.rank is None


def test_the_function_sees_no_new_names_and_no_error_even_with_stdout_closed():
    script = """
import sys
sys.stdout.close()
assert model.forward(1) == (2, ["Exception", "len", "repr", "self", "sys", "x", "y"])
assert "torch" not in sys.modules
"""
    assert run(patched(), script) == []


def test_it_waits_for_the_arming_file(tmp_path):
    armed = str(tmp_path / "it's armed")
    script = f"model.forward(1); open({armed!r}, 'w'); model.forward(2); model.forward(3)"
    assert xs(run(patched(armed_by=armed), script)) == [2]


@pytest.mark.parametrize(("value", "expected"), [("1", [1]), ("0", []), ("", [])])
def test_a_variable_gates_it(value, expected):
    assert xs(run(patched(env="SHOW"), "model.forward(1)", SHOW=value)) == expected


@pytest.mark.parametrize("state", ["capturing", "compiling"])
def test_capture_and_tracing_do_not_use_up_the_print(state):
    script = f"now.{state} = True; model.forward(1); now.{state} = False; model.forward(2)"
    assert xs(run(patched(), FAKE_TORCH + script)) == [2]


@pytest.mark.parametrize(
    ("setup", "options", "rank"),
    [
        (FAKE_TORCH + "model.tp_rank = 1", {"RANK": "2"}, 3),
        ("model.tp_rank = 1", {"RANK": "2"}, 1),
        ("", {"RANK": "2"}, 2),
        ("", {"title": "sglang::scheduler_TP5", "PYTHONHOME": sys.base_prefix}, 5),
    ],
    ids=["distributed", "attribute", "variable", "title"],
)
def test_it_names_its_rank(setup, options, rank):
    assert [each.rank for each in run(patched(), setup + "\nmodel.forward(1)", **options)] == [rank]


def test_each_process_prints_once():
    prints = run(
        patched(), "import os\nmodel.forward(1)\nchild = os.fork()\nmodel.forward(2)\nchild and os.wait()"
    )
    assert xs(prints) == [1, 2]
    assert prints[0].pid != prints[1].pid


def test_prints_are_read_from_among_prefixes_and_torn_lines():
    whole = '[T-1] {"rank": 0, "pid": 7, "values": {"x": [1]}}'
    log = f"{whole[:30]}\r\n(Worker pid=7) {whole} tail\r\n{whole.replace('T-1', 'T-2')}\n"
    assert xs(read_prints(log, TAG)) == [[1]]


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    ("function", "after"),
    [("Model.forward", None), ("Model.forward", "y + 0"), ("Model.forward", "if y"), ("Model.last", "done")],
)
def test_adding_then_cleaning_restores_every_byte(saved_as, function, after):
    before = SAVED_AS[saved_as](MODEL)
    added = patched(before, function=function, after=after, expressions=["'é'"])
    assert print_problem(before, added, TAG, function) is None
    for tag in (TAG, None):
        assert remove_prints(added, tag=tag, original=None).source == before
        assert cleanup_problem(added, before, tag=tag, original=None) is None
        assert "still there" in cleanup_problem(added, added, tag=tag, original=None)


def test_cleaning_one_tag_leaves_another():
    first = patched()
    both = patched(first, tag="[T-2]")
    assert remove_prints(both, tag="[T-2]", original=None).source == first
    assert "another tag" in cleanup_problem(both, MODEL.encode(), tag="[T-2]", original=None)


def test_verification_catches_no_print_a_misplaced_one_and_other_changes():
    before = MODEL.encode()
    assert "holds no print" in print_problem(before, before, TAG, "Model.forward")
    assert "holds no print" in print_problem(before, patched(), TAG, "Model.last")
    assert "not exactly" in print_problem(before, patched().replace(b"y + 0", b"y"), TAG, "Model.forward")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"function": "forward"}, "closest are: Model.forward"),
        ({"after": "y = x * 3"}, "closest are: `y = x * 2`"),
        ({"after": "y = "}, "2 statements"),
        ({"after": "return"}, "never run"),
        ({"expressions": ["(x := 1)"]}, "would change"),
        ({"expressions": ["(yield)"]}, "would change"),
        ({"expressions": ["await x"]}, "would change"),
        ({"expressions": ["x.add_(1)"]}, "would change"),
        ({"expressions": ["x; y"]}, "not one expression"),
        ({"expressions": ["x)"]}, "does not parse"),
        ({"expressions": []}, "at least one"),
        ({"tag": "a\nb"}, "one line"),
        ({"source": b"def f(): pass\n", "function": "f", "after": None}, "`def` line"),
        ({"source": b"@triton.jit\ndef f():\n    pass\n", "function": "f"}, "triton.jit"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(changes, said):
    with pytest.raises(ToolError) as refusal:
        patched(**changes)
    assert said in str(refusal.value)
