"""The command line, and the settings that the server changes behind the user's back."""

import argparse
import logging
import shlex
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)

ServerArgs = argparse.Namespace

REMOVED_FLAGS = {
    "--disable-cuda-graph": "use --disable-decode-cuda-graph --disable-prefill-cuda-graph",
    "--show-time-cost": "it had no effect, drop it",
}


class RemovedFlag(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: ServerArgs, values: Any, flag: str | None = None
    ) -> None:
        parser.error(f"{flag} was removed in SGLang 1.0; {REMOVED_FLAGS[self.option_strings[0]]}.")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sglang serve")
    add = parser.add_argument
    add("--model-path", "--model", required=True, help="Folder of the model's weights.")
    add("--served-model-name", help="Name that /v1/models gives.")
    add("--config", help="YAML file of flags. The command line wins.")
    add("--host", default="127.0.0.1", help="Address to listen on.")
    add("--port", type=int, default=30000, help="Port to listen on.")
    add("--api-key", help="Bearer key that requests must carry.")
    add("--tp-size", "--tensor-parallel-size", type=int, default=1, help="Number of ranks.")
    add("--context-length", type=int, help="Most tokens per request.")
    add("--allow-auto-truncate", action="store_true", help="Cut prompts that are too long.")
    add("--json-model-override-args", default="{}", help="JSON laid over the model's config.")
    add("--max-running-requests", type=int, help="Most requests in one batch.")
    add("--random-seed", type=int, default=42, help="Seed for sampling.")
    add("--enable-metrics", action="store_true", help="Serve /metrics.")
    add("--decode-log-interval", type=int, default=40, help="Decode steps between log lines.")
    add("--skip-server-warmup", action="store_true", help="Send no warm-up request.")
    add("--disable-radix-cache", action="store_true", help="Reuse no prefixes.")
    add("--disable-decode-cuda-graph", action="store_true", help="Decode eagerly.")
    add("--disable-prefill-cuda-graph", action="store_true", help="Prefill eagerly.")
    add("--cuda-graph-max-bs-decode", type=int, help="Largest batch in a decode graph.")
    add("--cuda-graph-max-bs-prefill", type=int, help="Most tokens in a prefill graph.")
    add("--speculative-algorithm", type=str.upper, choices=["EAGLE", "EAGLE3", "NEXTN"], help="How to draft.")
    add("--speculative-draft-model-path", "--speculative-draft-model", help="Folder of the draft.")
    add("--speculative-num-steps", type=int, help="Depth of the draft.")
    add("--speculative-eagle-topk", type=int, help="Branches kept at each draft step.")
    add("--speculative-num-draft-tokens", type=int, help="Tokens verified at each step.")

    add = parser.add_argument_group("accepted and reported, with no effect on this device").add_argument
    add("--dtype", default="auto")
    add("--kv-cache-dtype", default="auto", choices=["auto", "fp8_e5m2", "fp8_e4m3", "bf16", "bfloat16"])
    add("--mem-fraction-static", type=float, default=0.85)
    add("--chunked-prefill-size", type=int, default=8192)
    add("--page-size", type=int, default=1)
    add("--attention-backend", default="flashinfer")
    add("--speculative-draft-attention-backend")
    add("--speculative-draft-model-quantization")
    add("--disable-overlap-schedule", action="store_true")
    add("--schedule-policy", default="fcfs")
    add("--schedule-conservativeness", type=float, default=1.0)
    add("--max-prefill-tokens", type=int, default=16384)
    add("--num-continuous-decode-steps", type=int, default=1)
    add("--triton-attention-num-kv-splits", type=int, default=8)
    add("--watchdog-timeout", type=float, default=300)
    add("--enable-mixed-chunk", action="store_true")
    add("--enable-fp32-lm-head", action="store_true")
    add("--enable-symm-mem", action="store_true")
    add("--enable-p2p-check", action="store_true")
    add("--trust-remote-code", action="store_true")
    add("--log-level", default="info")
    for flag in REMOVED_FLAGS:
        add(flag, action=RemovedFlag, nargs="?", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    return parser


def config_flags(argv: list[str]) -> list[str]:
    """The words that the --config file stands for."""
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--config")
    path = finder.parse_known_args(argv)[0].config
    if path is None:
        return []
    from ruamel.yaml import YAML

    words = []
    for key, value in (YAML(typ="safe").load(Path(path)) or {}).items():
        if value is True:
            words.append(f"--{key}")
        elif value is not False and value is not None:
            words += [f"--{key}", str(value)]
    return words


def prepare_server_args(argv: list[str]) -> ServerArgs:
    args = make_parser().parse_args(config_flags(argv) + argv)
    args.launch_command = shlex.join(argv)
    return args


def resolve(args: ServerArgs) -> None:
    args.served_model_name = args.served_model_name or args.model_path
    args.tokenizer_path = args.model_path
    args.cuda_graph_config = {
        "decode": {
            "backend": "disabled" if args.disable_decode_cuda_graph else "full",
            "max_bs": args.cuda_graph_max_bs_decode or 256,
        },
        "prefill": {
            "backend": "disabled" if args.disable_prefill_cuda_graph else "breakable",
            "max_bs": args.cuda_graph_max_bs_prefill or args.chunked_prefill_size,
        },
    }
    if args.speculative_algorithm:
        resolve_speculation(args)


def resolve_speculation(args: ServerArgs) -> None:
    if args.speculative_algorithm == "NEXTN":
        args.speculative_algorithm = "EAGLE"
    if args.speculative_draft_model_path is None:
        raise ValueError(f"{args.speculative_algorithm} requires --speculative-draft-model-path.")
    if args.max_running_requests is None:
        args.max_running_requests = 48
        logger.warning(
            "Max running requests is reset to 48 for speculative decoding. "
            "You can override this by explicitly setting --max-running-requests."
        )
    if args.speculative_num_steps is None:
        assert args.speculative_eagle_topk is None and args.speculative_num_draft_tokens is None
        args.speculative_num_steps, args.speculative_eagle_topk = 5, 4
        args.speculative_num_draft_tokens = 8
    chain = args.speculative_num_steps + 1
    if args.speculative_eagle_topk == 1 and args.speculative_num_draft_tokens != chain:
        logger.warning(
            "speculative_num_draft_tokens is adjusted to speculative_num_steps + 1 "
            "when speculative_eagle_topk == 1"
        )
        args.speculative_num_draft_tokens = chain
    assert args.speculative_eagle_topk and args.speculative_num_draft_tokens


def public_settings(args: ServerArgs) -> dict[str, Any]:
    """The resolved settings, without the key."""
    settings = vars(args) | {"api_key": args.api_key and "<redacted>"}
    if args.api_key:
        settings["launch_command"] = args.launch_command.replace(args.api_key, "<redacted>")
    return settings
