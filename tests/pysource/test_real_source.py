"""Against the source of SGLang as published."""

import random
import re
from pathlib import Path

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.add_print import add_print, print_problem
from orchestrator_tools.pysource.cleanup import remove_prints
from orchestrator_tools.pysource.cleanup_check import cleanup_problem
from orchestrator_tools.pysource.methods import check_methods
from orchestrator_tools.pysource.outline import outline
from orchestrator_tools.pysource.vocabulary import MARKER
from tests.support.parts import wheel_source

pytestmark = pytest.mark.slow

TAG = "[EAGLE3-DEBUG]"
HAND_MADE = """if not hasattr(self, "_eagle3_debug_done"):
    import sys as _sys
    self._eagle3_debug_done = True
    _width = hidden_states.shape[-1]
    print(f"[EAGLE3-DEBUG] {_width}", _sys.argv)
"""


@pytest.fixture(scope="module")
def tree():
    return wheel_source("sglang", "1.0.1") / "sglang"


def sample_of_functions(tree):
    chance = random.Random(3)
    files = sorted((tree / "srt").rglob("*.py"))
    chance.shuffle(files)
    for path in files:
        source = path.read_bytes()
        if functions := [each for each in outline(source) if each.kind != "class"]:
            yield source, chance.choice(functions).name


def test_cleaning_the_untouched_tree_changes_nothing(tree):
    sources = (path.read_bytes() for path in tree.rglob("*.py"))
    marked = [source for source in sources if re.search(MARKER, source.decode())]
    assert marked
    for source in marked:
        # The comment makes the file differ from its original, so that its prints are really compared.
        for text, tag in [(source, None), (source, TAG), (source + b"# edited\n", None)]:
            cleaned = remove_prints(text, tag=tag, original=source)
            assert (cleaned.source, cleaned.removed, cleaned.left) == (text, [], [])


def test_adding_then_cleaning_restores_200_functions_byte_for_byte(tree):
    restored = 0
    for source, function in sample_of_functions(tree):
        try:
            added = add_print(source, function=function, after=None, expressions=["self"], tag=TAG)
        except ToolError as refusal:
            assert re.search("compiles|`def` line|is defined at lines", str(refusal))
            continue
        assert print_problem(source, added, TAG, function) is None
        assert remove_prints(added, tag=TAG, original=None).source == source
        if (restored := restored + 1) == 200:
            break
    assert restored == 200


@pytest.mark.parametrize("tag", [TAG, None])
@pytest.mark.parametrize("model", ["llama", "llama_eagle3", "qwen2"])
def test_hand_made_prints_go_from_real_models_byte_for_byte(tree, model, tag):
    source = (tree / "srt" / "models" / f"{model}.py").read_bytes()

    def with_print(match):
        return "".join(f"{match[1]}{line}\n" for line in HAND_MADE.splitlines()) + match[0]

    edited = re.sub(r"(?m)^( +)return ", with_print, source.decode()).encode()
    cleaned = remove_prints(edited, tag=tag, original=source)
    assert cleaned.removed
    assert cleaned.source == source
    assert cleanup_problem(edited, source, tag=tag, original=source) is None


@pytest.mark.parametrize(
    ("model", "class_name", "status", "home"),
    [
        ("llama", "LlamaForCausalLM", "defined", "llama.py"),
        ("mistral", "MistralForCausalLM", "inherited", "llama.py"),
        ("gpt2", "GPT2LMHeadModel", "missing", None),
    ],
)
def test_a_class_has_inherits_or_lacks_the_eagle3_method(tree, model, class_name, status, home):
    def read(path):
        return Path(path).read_bytes() if Path(path).is_file() else None

    path, method = str(tree / "srt" / "models" / f"{model}.py"), "set_eagle3_layers_to_capture"
    [found] = check_methods(path, read(path), class_name, [method], read)
    assert found.status == status
    if home:
        file, line = found.where.rsplit(":", 1)
        assert Path(file).name == home
        assert f"def {method}(" in Path(file).read_text().split("\n")[int(line) - 1]
