"""What differs between two builds' help."""

import subprocess

import pytest

from orchestrator_tools.engines import ENGINES, changed_defaults
from tests.support.builds import programs


def ways_back(engine, good, bad, current):
    options = [ENGINES[engine].described_flags(text) for text in (good, bad, current)]
    found = changed_defaults.between(*options)
    return {each.name: each.way_back and (each.way_back[0].main, each.way_back[1]) for each in found}


@pytest.mark.slow
def test_real_builds_differ_in_switches_that_changed_their_spelling_too():
    old, new = (subprocess.check_output([each, "--help"], text=True) for each in programs(6191, 9222))
    found = ways_back("llamacpp", old, new, new)
    assert found["context-shift"] == ("--context-shift", True) and found["jinja"] == ("--no-jinja", True)
    assert found["flash-attn"] == ("--flash-attn", "off") and found["cache-ram"] == ("--cache-ram", 0)
    assert not found.keys() & {"temp", "temperature", "mmap", "warmup", "cont-batching", "prefill-assistant"}
    assert ways_back("llamacpp", new, new, new) == {}


def test_a_default_that_was_changed_back_or_has_no_value_to_give_is_no_suspect():
    def text(size, backend, overlap):
        return (
            f"  --page-size PAGE_SIZE\n      Tokens. (default: {size})\n"
            f"  --backend BACKEND\n      Kernels. (default: {backend})\n"
            f"  --{overlap}-overlap\n      Overlap.\n"
        )

    good, bad = text(1, None, "enable"), text(16, "triton", "disable")
    assert ways_back("sglang", good, bad, bad) == {
        "page-size": ("--page-size", "1"),
        "backend": None,
        "overlap": ("--disable-overlap", True),
    }
    assert ways_back("sglang", good, bad, good) == {}
