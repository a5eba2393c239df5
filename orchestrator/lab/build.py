"""Turn a plan into files: the checkout, the models, the launch, and what the user would know."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from orchestrator.lab.checkout import PACKAGE, source_path, write_checkout
from orchestrator.lab.models import write_models
from orchestrator.lab.plan import Flags, Plan, healthy_flags
from orchestrator.lab.processes import DEVICE_FILE
from orchestrator.lab.sglang.srt.device import DEVICE_VARIABLE, Device, decode_seconds, prefill_seconds
from orchestrator.lab.sglang.srt.managers.io_struct import GenerateReq
from orchestrator.lab.sglang.srt.model_executor.model_runner import ModelRunner
from orchestrator.lab.sglang.srt.server_args import prepare_server_args
from orchestrator.lab.sglang.srt.speculative.eagle_worker import EAGLEWorker

REPLY_TOKENS = 128
TOPICS = ["tides", "the history of printing", "how to bake rye bread", "why the sky is blue at noon"]
# People remember a round figure on the safe side, and a healthy start on a slow day must reach it.
REMEMBERED_SHARE = 0.93


@dataclass(frozen=True)
class Built:
    argv: list[str]
    env: dict[str, str]
    target: Path
    draft: Path
    vars: dict[str, str]


def build(plan: Plan, folder: Path, port: int, start_seconds: float) -> Built:
    (folder / DEVICE_FILE).write_text(json.dumps({"start_seconds": start_seconds, "noise": plan.noise}))
    commits = write_checkout(plan, folder)
    with threadpool_limits(1):  # on matrices this small, BLAS threads only wait for each other
        target, draft = write_models(plan, folder)
    paths: Flags = {"--model-path": str(target), "--speculative-draft-model-path": str(draft)}
    words = command_line(plan, {**paths, "--port": port, **plan.flags}, folder)
    env = {
        "PATH": os.defpath,
        "LANG": "C.UTF-8",
        "PYTHONPATH": str((folder / plan.checkout / PACKAGE).parent),
        "PYTHONDONTWRITEBYTECODE": "1",
        "OPENBLAS_NUM_THREADS": "1",
        DEVICE_VARIABLE: str(folder / DEVICE_FILE),
        **plan.env,
    }
    variables = {}
    if plan.first_commit_var:
        variables[str(plan.first_commit_var)] = next(iter(commits.values()))
    if plan.remembered_speed:
        variables["baseline"] = f"{plan.remembered_speed * REMEMBERED_SHARE * healthy_speed(paths):.0f}"
    if plan.suspects:
        variables["suspects"] = str(write_suspects(plan, commits, folder / "suspects.yaml"))
    if plan.failing_request:
        (folder / "request.json").write_text(json.dumps(plan.failing_request, indent=2))
        variables["request"] = str(folder / "request.json")
    return Built([sys.executable, "-m", "sglang.launch_server", *words], env, target, draft, variables)


def command_line(plan: Plan, flags: Flags, folder: Path) -> list[str]:
    if plan.style == "config":
        on_line = {flag: flags[flag] for flag in ("--model-path", "--port")}
        YAML().dump({flag[2:]: flags[flag] for flag in flags if flag not in on_line}, folder / "server.yaml")
        flags = {**on_line, "--config": str(folder / "server.yaml")}
    return spell({plan.spellings.get(flag, flag): value for flag, value in flags.items()}, plan.style)


def spell(flags: Flags, style: str = "spaces") -> list[str]:
    words = []
    for flag, value in flags.items():
        if value is True:
            words.append(flag)
        else:
            words += [f"{flag}={value}"] if style == "equals" else [flag, str(value)]
    return words


def healthy_speed(paths: Flags) -> float:
    """Tokens a second for one request at a time, by the cost model, with healthy flags and source."""
    args, device = prepare_server_args(spell(paths | healthy_flags())), Device()
    runner = ModelRunner(args, device)
    worker = EAGLEWorker(args, runner, device)
    seconds = 0.0
    for topic in TOPICS:
        req = runner.new_request(GenerateReq(topic, f"Tell me about {topic}.".encode(), REPLY_TOKENS))
        runner.prefill(req)
        seconds += prefill_seconds(len(req.tokens), graph=True)
        while not req.finished:
            worker.step(req)
            seconds += decode_seconds(1, args.speculative_num_steps, args.speculative_num_draft_tokens, True)
    return len(TOPICS) * REPLY_TOKENS / seconds


def write_suspects(plan: Plan, commits: dict[str, str], path: Path) -> Path:
    entries = []
    for suspect in sorted(plan.suspects, key=lambda suspect: suspect.tier):
        patch = suspect.patch
        names: dict[str, dict[str, object]] = {
            "commit": {"commit": commits[patch.subject]},
            "file": {"file": source_path(patch.edit)},
            "hunk": {"file": source_path(patch.edit), "hunk": 1},
        }
        entry = names[suspect.named_by] | {"tier": suspect.tier, "note": patch.subject}
        entries.append(entry | ({"required": True} if suspect.required else {}))
    YAML().dump({"suspects": entries}, path)
    return path
