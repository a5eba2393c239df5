"""The warnings that healthy servers print: of a default, of the owner's own choice, or of a client."""

from orchestrator_tools.logs.shapes import any_of

ROUTINE = any_of(
    # Python's own warnings are its libraries', and so is what is logged of an optional package.
    r"\w+Warning: |warnings\.warn\(|(?i:deprecat(?!.*(?:no effect|ignored)))",
    r"(?i:import error|failed to import|No module named|is not installed)",
    r"Triton (?:is )?not (?:available|installed)",
    r"\[c10d\]|destroy_process_group|NCCL INFO|Unable to register cu|\[shutdown\]|RLIMIT_NOFILE|Found ulimit",
    r"unauthenticated requests to the HF Hub|slow image processor|`use_fast`",
    r"is to be used with Auto classes",
    # llama-server
    r"the full capacity of the model will not be utilized|warming up the model|no implementations specified",
    r"--cache-idle-slots requires|is not explicitly enabled - enabling it|model default pooling_type is",
    r"embeddings enabled with n_batch|setting n_batch = n_ubatch|this (?:warning )?is normal",
    r"prompt cache is |to disable the prompt cache|for more info see|cache state: |- prompt 0x|prompt_save",
    r"updating prompt cache|looking for better prompt|found better prompt|prompt cache update took",
    r"context checkpoint|removing o(?:ldest|bsolete)|need to evaluate at least 1 token|n_past (?:was set|=)",
    r"cancel task|no tokens to decode|stopping wait for next result|ref: https://|Invalid API Key",
    r"control-looking token|is not marked as EOG|special_eog_ids|model has unused tensor|using full-size SWA",
    r"cannot be used with preferred buffer type|one possible reason is|consult docs/build\.md",
    r"(?i:experimental)|untrusted environments|limited to [\w ]*trusted|embeddings required but some input",
    r"Qwen-VL models require|if you encounter problems with accuracy|more info: https://",
    r"^(?:srv +\w+: )?[-* ]*$",
    r"possible training context overflow|exceeds the training context of the model",  # shown as settings
    # vLLM
    r"Enforce eager set|Inductor compilation was disabled by user|libtcmalloc",
    r"Development endpoints are enabled|Casting torch\.",
    r"Default (?:vLLM )?sampling parameters have been overridden|Using default (?:MoE|W8A8)",
    r"Reducing Torch parallelism|must use the `spawn`|SymmMemCommunicator",
    r"Custom all-?reduce is disabled",
    r"FlashInfer (?:is not available|top-p)|padding layers, may waste|Failed to get the IP address",
    r"fields were present in the request but ignored|Invalid HTTP request|Exception caught\. Request id",
    r"VLLM_CPU_KVCACHE_SPACE|Pin memory is not supported|JIT compilation during inference",
    # SGLang
    r"does not support Intel AMX|Attention backend not specified",
    r"Warning: Target model's context_length",  # than the draft's, which the owner has allowed
)
