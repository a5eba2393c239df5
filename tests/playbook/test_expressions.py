import pytest

from orchestrator.playbook.expressions import render, sentence, truth

SCOPE = {"yes": True, "no": False, "nothing": None, "server": {"depth": 3, "path": None, "values": [1, 2]}}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("server.depth > 2", True),
        ("server.path == 'x'", None),
        ("server.path != 'x'", None),
        ("not server.missing.deeper", None),
        ("nothing > 1 or yes", True),
        ("nothing > 1 or no", None),
        ("nothing > 1 and no", False),
        ("nothing > 1 and yes", None),
        ("not (nothing and no)", True),
        ("(1 if nothing or yes else 2) == 1", True),
        ("(nothing or server.values) | length == 2", True),
        ("(1 if nothing or no else 2) == 2", None),
        ("'a' in nothing", None),
        ("nothing in ['a']", None),
        ("nothing | length == 0", None),
        ("nothing | default(0) == 0", True),
        ("server.path is undefined", True),
        ("server.values[5] > 0", None),
        ("server.values | plus(1) == [2, 3]", True),
        ("1 / (server.depth - 3) > 0", None),
    ],
)
def test_an_unknown_decides_nothing(expression, expected):
    assert truth(expression, SCOPE) is expected


def test_a_lone_hole_keeps_its_type_and_keys_are_filled_too():
    template = {"--{{ 'depth' }}": "{{ 2 * server.depth }}", "words": "depth {{ server.depth }}"}
    assert render(template, SCOPE) == {"--depth": 6, "words": "depth 3"}


def test_a_sentence_about_an_unknown_is_left_out():
    assert sentence("at {{ server.path }}", SCOPE) is None
