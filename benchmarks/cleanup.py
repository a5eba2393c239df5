"""Times the clean-up of SGLang's whole tree with five tagged files: `python -m benchmarks.cleanup`.

Only those five are parsed, so its peer is one `grep -rn` plus their parsing.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import libcst

from orchestrator_tools.context import Context, Site
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.pysource import cleanup
from orchestrator_tools.toolbox import Change, context_for
from tests.support.parts import wheel_source

TAG = "[EAGLE3-DEBUG]"
TAGGED = ["llama.py", "llama_eagle.py", "llama_eagle3.py", "qwen2.py", "qwen3.py"]
PRINT = f"""        if not hasattr(self, "_debug_done"):
            self._debug_done = True
            print("{TAG}", type(self))
"""
ANCHOR = "        self.config = config\n"
ROUNDS = 7


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def commit(folder: Path) -> None:
    git = ["git", "-C", str(folder), "-c", "user.name=A", "-c", "user.email=a@b.invalid", "-c", "gc.auto=0"]
    for words in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message", "Release"]):
        subprocess.run([*git, *words], check=True, capture_output=True)


def clean(context: Context, tree: Path) -> None:
    change = Change("cleanup")
    change.prepare(context, "debug_print_cleanup", {"path": str(tree), "tag": TAG})
    change.stage(context)
    change.apply(context)
    if not (verification := change.verify(context)).ok:
        sys.exit(verification.detail)


def one_round(context: Context, tree: Path) -> tuple[float, float, float, int]:
    """Seconds for grep, for parsing and for the clean-up; and how many files the clean-up parsed."""
    originals = {path: path.read_text() for path in (tree / "srt/models" / name for name in TAGGED)}
    for path, text in originals.items():
        path.write_text(text.replace(ANCHOR, ANCHOR + PRINT, 1))
    grep = seconds(lambda: subprocess.run(["grep", "-rnF", TAG, tree], check=True, capture_output=True))
    parsing = seconds(lambda: [libcst.parse_module(path.read_bytes()) for path in originals])
    with patch.object(cleanup, "remove_prints", wraps=cleanup.remove_prints) as remover:
        cleaning = seconds(lambda: clean(context, tree))
    if any(path.read_text() != text for path, text in originals.items()):
        sys.exit("The clean-up did not restore the files.")
    return grep, parsing, cleaning, remover.call_count


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        tree = shutil.copytree(wheel_source("sglang", "1.0.1") / "sglang", Path(folder, "engine/sglang"))
        commit(tree.parent)
        host = connect(Address(state_dir=f"{folder}/state"))
        try:
            rounds = [one_round(context_for(host, host, Site(), f"run-{n}"), tree) for n in range(ROUNDS)]
        finally:
            host.close()
        files = len(list(tree.rglob("*.py")))
    grep, parsing, cleaning, parsed = map(statistics.median, zip(*rounds, strict=True))
    ratio = cleaning / (grep + parsing)
    print(f"{files} files, {parsed} parsed. Medians of {ROUNDS} rounds:")
    print(f"grep -rn {grep:.3f} s, parsing {parsing:.3f} s, clean-up with its verification {cleaning:.3f} s")
    print(f"{ratio:.1f} times grep plus parsing")
    sys.exit(parsed != len(TAGGED))


if __name__ == "__main__":
    main()
