"""Cases on a model of 8B size, which `widen.py` makes. Each has its answer key."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.gpu.cases import FIXED, case, running
from benchmarks.gpu.planting import Checkout
from benchmarks.gpu.score import Key, Mark, against_the_key, product
from benchmarks.gpu.servers import MODELS, Sglang, say

SCALED = ("models/llama.py", "self.scaling = self.head_dim**-0.5", "self.scaling = 0.8 * self.head_dim**-0.5")
INNOCENT = ("managers/io_struct.py", "", "\n# A note to self.\n")


@dataclass
class Big(Sglang):
    model: Path = MODELS / "8b"
    # About 18 GB. The fraction is high since neighbours that load meanwhile count against it.
    memory: str = "--mem-fraction-static 0.97 --max-total-tokens 12288"


def big(
    folder: Path, name: str, port: int, flags: str = "", edits: tuple[tuple[str, str, str], ...] = ()
) -> Big:
    own = folder / name
    own.mkdir()
    checkout = Checkout(own) if edits else None
    for edit in edits if checkout else ():
        checkout.edit(*edit)
    return Big(own, port, flags, env=checkout.env if checkout else {})


@case
def big_quality(folder: Path, port: int) -> Iterator[Mark]:
    """Two sound starts agree, a patch is traced, and an FP8 cache is seen and named."""
    with ThreadPoolExecutor(4) as pool, ExitStack() as stack:

        def start(*how: Any, **more: Any) -> Big:
            return stack.enter_context(running(big(folder, *how, **more)))

        good, twin, scaled, fp8 = (
            pool.submit(start, "good", port),
            pool.submit(start, "twin", port + 2),
            pool.submit(start, "scaled", port + 4, edits=(INNOCENT, SCALED)),
            pool.submit(start, "fp8", port + 6, "--kv-cache-dtype fp8_e5m2"),
        )
        servers = [each.result() for each in (good, twin, scaled, fp8)]
        yield from _compare(pool, *servers)


def _compare(pool: ThreadPoolExecutor, good: Big, twin: Big, scaled: Big, fp8: Big) -> Iterator[Mark]:
    mark, result = ask(twin, "doctor", "doctor", "--against", good.port)
    mark.wrong += [
        f"falsely named {each['id']}" for each in result.get("findings", []) if each["severity"] == "fault"
    ]
    mark.wrong += [] if result.get("figures", {}).get("divergence", 1) < 0.001 else ["the two do not agree"]
    yield marked(mark)
    pinned = Path(result["transcript"]).parent

    def patched() -> list[Mark]:
        key = Key(FIXED, ("bad-patch",), says="models/llama.py", most_restarts=5)
        return [finds(scaled, good.port, ("quality-loss",), "llama.py"), mends(scaled, good.port, key)]

    def coarse() -> list[Mark]:
        return [finds(fp8, pinned, ("quality-loss", "coarser-cache"), "fp8_e5m2", where="behind the cache")]

    for marks in [pool.submit(patched), pool.submit(coarse)]:
        yield from marks.result()


def finds(server: Big, against: object, ids: tuple[str, ...], names: str, where: str = "everywhere") -> Mark:
    mark, result = ask(server, "doctor", "doctor", "--against", against)
    if not any(each["id"] in ids for each in result.get("findings", [])):
        mark.wrong.append(f"missed {ids[0]}")
    if names not in json.dumps(result.get("differences")):
        mark.wrong.append(f"did not name {names}")
    if (result.get("against") or {}).get("where") != where:
        mark.wrong.append(f"did not place it {where}")
    return marked(mark)


def mends(server: Big, against: object, key: Key) -> Mark:
    mark, result = ask(server, "run", "run", "quality_loss", "--yes", "--against", against)
    if "outcome" in result:
        mark.outcome, mark.restarts = result["outcome"], result["restarts"]
        mark.wrong += against_the_key(
            key, result, (Path(result["transcript"]).parent / "report.md").read_text()
        )
    return marked(mark)


def ask(server: Big, label: str, *words: object) -> tuple[Mark, dict[str, Any]]:
    began = time.monotonic()
    status, printed = product(server, label, *words, "--local", "--port", server.port, "--json")
    mark = Mark(f"{server.folder.name} {label}", f"exit {status}", seconds=round(time.monotonic() - began))
    result = json.loads(printed) if printed.startswith("{") else {}
    mark.wrong = [] if "transcript" in result else ["no verdict"]
    mark.figure = f"divergence {result.get('figures', {}).get('divergence', result.get('before'))}"
    return mark, result


def marked(mark: Mark) -> Mark:
    say(mark.row)
    return mark
