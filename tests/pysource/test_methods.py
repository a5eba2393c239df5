import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.methods import check_methods
from orchestrator_tools.pysource.outline import outline

PATH = "/src/pkg/models/a.py"
TREE = {
    "/src/pkg/__init__.py": b"",
    "/src/pkg/models/__init__.py": b"from .base import Base as Exported\nfrom . import base\n",
    "/src/pkg/models/base.py": b"from torch import nn\nclass Base(nn.Module):\n    def m(self): ...\n",
    "/src/pkg/models/loop.py": b"from .loop2 import Base\n",
    "/src/pkg/models/loop2.py": b"from .loop import Base\n",
    "/src/pkg/models/broken.py": b"class Base(:\n",
}
EMPTY = "class A:\n    x = 1\n"


def check(text, name="m", read=TREE.get):
    [status] = check_methods(PATH, text.encode(), "A", [name], read)
    return status


@pytest.mark.parametrize(
    "text",
    [
        "class A:\n    async def m(self): ...\n",
        "class A:\n    if fast:\n        def m(self): ...\n",
        "class A:\n    m = other\n",
        EMPTY + "def m(self): ...\nA.m = m\n",
    ],
)
def test_a_method_that_the_class_binds_is_defined_and_costs_no_read(text):
    assert (
        check(text.replace("class A:", "from .base import Base\nclass A(Base):"), read=None).status
        == "defined"
    )


@pytest.mark.parametrize(
    ("imports", "base"),
    [
        ("from .base import Base", "Base"),
        ("from ..models.base import Base as B", "B"),
        ("from pkg.models.base import Base", "Base[int]"),
        ("from pkg.models.base import Base as A", "A"),
        ("from pkg.models import Exported", "Exported"),
        ("from . import base", "base.Base"),
        ("from .base import *", "Base"),
        ("import pkg.models.base", "pkg.models.base.Base"),
        ("import pkg.models.base as b\nAlias = b.Base", "Alias"),
        ("from .base import Base\nimport far\nclass Middle(Base): ...", "far.Mixin, Middle"),
    ],
)
def test_inheritance_is_followed_through_imports(imports, base):
    status = check(f"{imports}\nclass A({base}): ...\n")
    assert (status.status, status.where) == ("inherited", "/src/pkg/models/base.py:3")


def test_one_base_costs_one_read():
    asked = []
    check(
        "import os\nfrom pkg.models.base import Base\nclass A(Base): ...",
        read=lambda path: asked.append(path) or TREE.get(path),
    )
    assert asked == ["/src/pkg/models/base.py"]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("import torch.nn as nn\nclass A(nn.Module): ...", "m", "missing"),
        ("import torch\nclass A(torch.nn.Module): ...", "state_dict", "inherited"),
        ("from abc import ABC\nimport typing\nclass A(ABC, typing.Generic[T], object): ...", "m", "missing"),
        ("from transformers import Base\nclass A(Base): ...", "m", "unknown"),
        ("from far import Base\nclass A(Base): ...\nclass B:\n    def m(self): ...", "m", "unknown"),
        ("from far import Base\nclass A(Base): ...\ndef m(self): ...", "m", "dead"),
        ("from .loop import Base\nclass A(Base): ...", "m", "unknown"),
        ("from .broken import Base\nclass A(Base): ...", "m", "unknown"),
        (
            "try:\n    from .base import Base\nexcept E:\n    Base = object\nclass A(Base): ...",
            "m",
            "unknown",
        ),
        ("@patched\nclass A: ...", "m", "unknown"),
        ("class A:\n    def __getattr__(self, name): ...", "m", "unknown"),
    ],
)
def test_absence_is_claimed_only_when_every_base_is_known(text, name, expected):
    assert check(text, name).status == expected


@pytest.mark.parametrize(
    ("rest", "line", "detail", "movable"),
    [
        ("def m(self): ...", 3, "outside the class", True),
        ("def m(x): ...", 3, "outside the class", False),
        ("def m(self): ...\nB.m = m", 3, "outside the class", False),
        ("def f():\n    return 1\n    def m(self): ...", 5, "nested in another function, f", True),
        ("def f(y):\n    z = 1\n    def m(self): return y", 5, "nested in another function, f", False),
        ("class B:\n    def m(self): ...", 4, "in another class, B", False),
        ("    if False:\n        def m(self): ...", 4, "under a condition that is never true", True),
        ("    # def m(self): ...", 3, "in a comment", False),
        ('"""\ndef m(self): ...\n"""', 4, "in a string", False),
    ],
)
def test_a_method_that_only_seems_present_is_dead(rest, line, detail, movable):
    status = check(EMPTY + rest)
    assert (status.status, status.where, status.detail, status.movable) == (
        "dead",
        f"{PATH}:{line}",
        detail,
        movable,
    )


def test_a_wrong_class_name_is_answered_with_the_nearest():
    with pytest.raises(ToolError, match="closest are: Ab"):
        check("class Other: ...\nclass Ab: ...")


def test_the_outline_gives_kinds_and_line_ranges():
    source = b"class A(B):\n    @property\n    def m(self):\n        def inner(): ...\n"
    source += b"if x:\n    async def f(): ...\n"
    assert [(each.name, each.kind, each.start, each.end) for each in outline(source)] == [
        ("A", "class", 1, 4),
        ("A.m", "method", 2, 4),
        ("A.m.inner", "function", 4, 4),
        ("f", "function", 6, 6),
    ]
