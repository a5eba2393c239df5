"""How SGLang spells the flags that we read or set. Its own --help supplies all the others."""

from orchestrator_tools.engines.options import Option, Syntax, switch, valued

OLD, NEW = "0.5.9", "1.0.1"

# The main spelling is the one that /server_info uses.
OPTIONS = (
    valued("--model-path", "--model"),
    valued("--tp-size", "--tensor-parallel-size"),
    valued("--dp-size", "--data-parallel-size"),
    valued("--attn-dp-size", "--attention-data-parallel-size"),
    valued("--pp-size", "--pipeline-parallel-size"),
    valued("--ep-size", "--expert-parallel-size", "--ep"),
    valued("--speculative-draft-model-path", "--speculative-draft-model"),
    *map(valued, ["--host", "--port", "--api-key", "--config", "--served-model-name", "--chat-template"]),
    *map(valued, ["--context-length", "--max-running-requests", "--mem-fraction-static", "--page-size"]),
    *map(valued, ["--kv-cache-dtype", "--dtype", "--quantization", "--json-model-override-args"]),
    *map(valued, ["--speculative-algorithm", "--speculative-num-steps", "--speculative-eagle-topk"]),
    *map(valued, ["--speculative-num-draft-tokens", "--speculative-token-map", "--attention-backend"]),
    *map(valued, ["--speculative-accept-threshold-single", "--speculative-accept-threshold-acc"]),
    *map(valued, ["--cuda-graph-max-bs", "--cuda-graph-max-bs-decode", "--cuda-graph-config"]),
    *map(switch, ["--disable-radix-cache", "--allow-auto-truncate", "--disable-decode-cuda-graph"]),
    *map(valued, ["--chunked-prefill-size", "--admin-api-key", "--debug-tensor-dump-output-folder"]),
    switch("--disable-prefill-cuda-graph"),
    switch("--enable-hierarchical-cache", "--enable-hicache"),
    Option(
        ("--disable-cuda-graph",), 0, removed="use --disable-decode-cuda-graph --disable-prefill-cuda-graph"
    ),
)

SYNTAX = Syntax(OPTIONS, positional="--model-path", help_ends="--- Help for Diffusion Model Server ---")
