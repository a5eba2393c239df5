import pytest

from orchestrator_tools.pysource.cleanup_check import cleanup_problem

GUARD = """    if not hasattr(self, "_debug_done"):
        self._debug_done = True
        print("[T]", size, self.limit, os.getpid())
"""
BEFORE = f"""import os
def forward(self, x):
    size = len(x)  # rows
    unused = 1
    self.limit = 4
{GUARD}    # scale
    x.scale()
    print("ready")
    print("[T]", x.pop())
    return size, os.sep
"""
GOOD = BEFORE.replace(GUARD, "")


def problem(after, before=BEFORE, tag="[T]", original=None, left=range(99)):
    return cleanup_problem(before.encode(), after.encode(), tag=tag, original=original, left=left)


def test_an_honest_clean_up_passes():
    assert problem(GOOD, left=[9]) is None


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("    x.scale()\n", "", "functional code"),
        ("    return size, os.sep\n", "", "functional code"),
        ("    size = len(x)  # rows\n", "", "size is still used"),
        ("import os\n", "", "os is still used"),
        ("    unused = 1\n", "", "no removed print used"),
        ("    self.limit = 4\n", "", "other files may use"),
        ('    print("ready")\n', "", "not marked"),
        ('    print("[T]", x.pop())\n', "", "side effect"),
        ("    # scale\n", "", "no part of a debug print"),
        ("  # rows", "", "new or changed"),
        ("\n", "\r\n", "new or changed"),
        ("os.sep\n", "os.sep", "end of the file"),
        ("import", "\ufeffimport", "byte order mark"),
        ("unused = 1", "unused = 2", "added, changed or moved"),
        ("    unused", "  unused", "does not compile"),
    ],
)
def test_a_remover_that_does_too_much_is_caught(old, new, said):
    assert said in problem(GOOD.replace(old, new))


def test_a_remover_that_did_nothing_is_caught():
    assert "line 8 is still there" in problem(BEFORE, left=[12])


def test_a_flag_that_a_remaining_guard_tests_must_stay():
    assert "still used" in problem(BEFORE.replace("        self._debug_done = True\n", ""))


def test_a_line_freed_from_its_guard_is_caught():
    assert problem("work()\n", before="if once:\n    print('[T]')\n    work()\n")


def test_without_a_tag_the_engines_own_print_must_stay():
    engine = 'x = 1\nprint("[DEBUG] x")\n'
    assert "engine's own" in problem("x = 1\n", before=engine, tag=None, original=engine.encode())


def test_removing_a_change_made_through_an_alias_is_caught():
    assert "in place" in problem("x = []\n", before="x = []\n_y = x\n_y += [1]\nprint('[T]', _y)\n")
