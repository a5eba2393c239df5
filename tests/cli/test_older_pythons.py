"""Debian 12 has Python 3.11.2, and CI a later one."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, `(?:ab)*+` can match wrongly, which once unmasked secrets. Write `(?>(?:ab)*)`."""
    assert POSSESSIVE_GROUP.search("(?:ab)*+")
    sources = [
        *ROOT.glob("orchestrator/**/*.py"),
        *ROOT.glob("tools/**/*.py"),
        *ROOT.glob("playbooks/**/*.yaml"),
    ]
    assert len(sources) > 100
    assert [str(path) for path in sources if POSSESSIVE_GROUP.search(path.read_text())] == []
