"""What `doctor` says of healthy lab servers, and of faults staged on a real llama-server.

Usage: python -m benchmarks.doctor lab [COUNT [FIRST]]
       python -m benchmarks.doctor staged [--peers BIN] [NAME...]
       python -m benchmarks.doctor unlisted [--peers BIN]

BIN is the folder of programs of a virtual environment that has `vllm-doctor` and `model-serving-minefield`.
"""

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.lab import Lab, random_scenario
from tests.support import llama, staged
from tests.support.running import as_json, environment

PEER_TIMEOUT_S = 120
# These were chosen for having no check. Each but the first should get a fault or a warning.
UNLISTED = {
    "sound": "",
    "no-prefill": "--no-prefill-assistant",
    "extra-bos": "--override-kv tokenizer.ggml.add_bos_token=bool:true",
    "period-ends": "--override-kv tokenizer.ggml.eos_token_id=int:30",
    "xtc": "--xtc-probability 1 --xtc-threshold 0.02",
    "mirostat": "--mirostat 2 --mirostat-ent 20 --temp 1.5",
}


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def doctor(folder, *target):
    return _findings(as_json(folder, "doctor", *target))


def in_process(folder, *target):
    """Python's start would take longer than a check-up of the lab."""
    done = CliRunner().invoke(app, ["doctor", *map(str, target), "--json"], env=environment(folder))
    return _findings(json.loads(done.stdout))


def _findings(result):
    findings = [f"{each['severity']} {each['id']}" for each in result["findings"]]
    return [*findings, f"not checked: {result['error']}"] if "error" in result else findings


def minefield(programs, folder, url):
    _run(folder, programs / "minefield", "quick", "--base-url", f"{url}/v1", "--json", "minefield.json")
    return [title for _, title, _ in json.loads((folder / "minefield.json").read_text())["problems"]]


def vllm_doctor(programs, folder, url):
    done = _run(folder, programs / "vllm-doctor", "diagnose", f"{url}/metrics")
    return [" ".join((done.stdout + done.stderr).split())[:300]]


def _run(folder, *words):
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=PEER_TIMEOUT_S)


def show(name, examine, *args):
    began = time.monotonic()
    try:
        findings = examine(*args)
    except (subprocess.TimeoutExpired, FileNotFoundError):
        findings = ["no result"]
    print(f"{name:<18}{examine.__name__:<12}{time.monotonic() - began:>4.0f} s  {findings}", flush=True)
    return findings


def in_the_lab(count, first):
    """Random scenarios with their oddities, and without their faults."""
    clean = 0
    for seed in range(first, first + count):
        with scratch() as folder:
            lab = Lab.create(replace(random_scenario(seed), faults=()), folder / "lab", start_seconds=0)
            try:
                findings = show(f"random-{seed}", in_process, folder, "--lab", lab.folder)
            finally:
                lab.down()
        clean += all(not each.startswith("fault") for each in findings)
    print(f"No fault on {clean} of {count}.")


def on_llama_server(names, peers):
    for name in names or [*staged.FLAGS, *staged.WORDS, *staged.VARIABLES, *staged.EDITS]:
        with scratch() as folder, staged.staged(folder, name, "--metrics") as server:
            show(name, doctor, folder, "--local", "--port", server.port)
            for peer in (minefield, vllm_doctor) if peers else ():
                show(name, peer, peers, folder, server.url)


def unlisted(peers):
    """Each in a folder of its own, so that no check-up has a baseline."""
    with scratch() as own, llama.llama_server(own, *llama.model_flags()) as good:
        for name, flags in UNLISTED.items():
            words = [*llama.model_flags(), "--metrics", *flags.split()]
            with scratch() as folder, llama.llama_server(folder, *words) as server:
                show(name, doctor, folder, "--local", "--port", server.port)
                show(name, against, folder, server.port, good.port)
                for peer in (minefield, vllm_doctor) if peers else ():
                    show(name, peer, peers, folder, server.url)


def against(folder, port, reference):
    return doctor(folder, "--local", "--port", port, "--against", reference)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    lab, real = commands.add_parser("lab"), commands.add_parser("staged")
    lab.add_argument("count", type=int, nargs="?", default=50)
    lab.add_argument("first", type=int, nargs="?", default=0)
    real.add_argument("names", nargs="*")
    for each in (real, commands.add_parser("unlisted")):
        each.add_argument("--peers", type=lambda text: Path(text).absolute())
    given = parser.parse_args()
    if given.command == "lab":
        in_the_lab(given.count, given.first)
    elif given.command == "unlisted":
        unlisted(given.peers)
    else:
        on_llama_server(given.names, given.peers)


if __name__ == "__main__":
    main()
