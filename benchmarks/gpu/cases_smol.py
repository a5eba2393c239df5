"""Cases on SmolLM2-135M, each with its answer key."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gpu import turns
from benchmarks.gpu.cases import FIXED, case
from benchmarks.gpu.cases_8b import Big, ask, marked
from benchmarks.gpu.cases_8b_speed import check_up
from benchmarks.gpu.planting import Checkout
from benchmarks.gpu.score import Key, Mark, against_the_key
from benchmarks.gpu.servers import RIG, TARGET, Sglang
from orchestrator.lab.checkout import git

SMOL = RIG / "smol"
GUILTY = """--json-model-override-args '{"rms_norm_eps": 100.0}'"""
HARMLESS = (  # and OMP_NUM_THREADS
    "--random-seed 7 --schedule-policy lpm --schedule-conservativeness 1.2 --stream-interval 2",
    "--watchdog-timeout 600 --max-prefill-tokens 8192 --chunked-prefill-size 4096",
    "--radix-eviction-policy lfu --enable-cache-report --max-queued-requests 500",
)
QUESTION = {"role": "user", "content": "What is the capital of France?"}
ROTATE = "q, k = self.rotary_emb(positions, q, k)"


@dataclass
class Bare(Big):
    """Its launch holds nothing that the rig needs, so that a search has only the case's own suspects."""

    THRIFT = f"--sleep-on-idle --disable-prefill-cuda-graph {Sglang.batch}"
    VARIABLES = {"RIG_DEFAULTS": f"{Sglang.BACKENDS} {THRIFT}"}

    @property
    def command(self) -> str:
        return f"{self.bare_command} {self.flags}"


def run(server: Big, key: Key, *words: object) -> Mark:
    with turns.started(server, is_checked=False):
        turns.after_the_check_ups()
        mark, result = ask(server, "run", "run", *words, "--yes")
    if "outcome" in result:
        mark.outcome, mark.restarts = result["outcome"], result["restarts"]
        mark.figure = f"{result['metric']} {result['before']} -> {result['after']}, {result['rounds']} rounds"
        report = (Path(result["transcript"]).parent / "report.md").read_text()
        mark.wrong += against_the_key(key, result, report)
    return marked(mark)


def search(folder: Path, port: int, most_restarts: int, *words: object) -> Mark:
    """One flag of twelve spoils a reply."""
    request = folder / "request.json"
    request.write_text(json.dumps({"messages": [QUESTION], "temperature": 0, "max_tokens": 24}))
    server = Bare(folder, port, " ".join([*HARMLESS[:2], GUILTY, *HARMLESS[2:]]), SMOL)
    key = Key(FIXED, ("launch-setting",), says="rms_norm_eps", most_restarts=most_restarts)
    return run(server, key, "failing_check", "--var", f"request={request}", "--var", "expect=Paris", *words)


@case
def smol_search(folder: Path, port: int) -> Iterator[Mark]:
    yield search(folder, port, 8)


@case
def smol_search_on_copies(folder: Path, port: int) -> Iterator[Mark]:
    yield search(folder, port, 1, "--copies", 4, "--share-card")


@case
def smol_layer(folder: Path, port: int) -> Iterator[Mark]:
    """A commit leaves RoPE out of one layer."""
    checkout = Checkout(folder)
    for subject, *edit in (
        ("Guilty", "models/llama.py", ROTATE, f"{ROTATE} if self.attn.layer_id != 12 else (q, k)"),
        ("Innocent", "layers/layernorm.py", "x_var.pow(2)", "(x_var * x_var)"),
    ):
        git(checkout.edit(*edit).root, "commit", "--all", "--message", subject)
    key = Key(FIXED, ("patch-to-that-module",), says="layer 12's attention", most_restarts=5)
    server = Big(folder, port, "", SMOL, checkout.env)
    yield run(server, key, "quality_loss", "--against", "model", "--var", "layers=true")


def sound(server: Big) -> Iterator[Mark]:
    with turns.started(server), turns.for_a_check_up():
        mark, _, found = check_up(server, "doctor")
    mark.wrong += [f"falsely named {id}" for id in found]
    yield marked(mark)


@case
def smol_sound(folder: Path, port: int) -> Iterator[Mark]:
    return sound(Big(folder, port, "", SMOL))


@case
def toy_sound(folder: Path, port: int) -> Iterator[Mark]:
    return sound(Big(folder, port, "", TARGET))
