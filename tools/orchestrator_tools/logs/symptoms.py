"""The kinds of error that say how a server failed, and not why. They prove nothing and rule nothing out."""

from orchestrator_tools.logs.kinds import Kind

_SHRINK = "Try the latest version, and shrink the case for a report: `orchestrator run crash_or_hang`."
_FIND_THE_KERNEL = (
    "Run with CUDA_LAUNCH_BLOCKING=1 for the true frame. Try without CUDA graphs. Try another backend."
)

SYMPTOMS = [
    Kind(
        "illegal-memory-access",
        f"A kernel touched memory that is not its own, which is an engine's bug. {_FIND_THE_KERNEL}",
        r"illegal memory access|misaligned address|Memory access fault by GPU|ILLEGAL_?ADDRESS",
    ),
    Kind(
        "assertion",
        f"One of the engine's own checks failed, which is most often its bug. {_SHRINK}",
        r"memory leak detected|GGML_ASSERT|GGML_ABORT|\.(?:c|cpp|cu|cuh|m):\d+: fatal error$",
        r"\bAssertion [`'\"(].*failed|^Assertion failed: |device-side assert triggered|\bassert\(.*\) failed",
        vague=True,
    ),
    Kind(
        "segfault",
        f"Native code crashed. {_SHRINK}",
        r"Segmentation fault|\bSIGSEGV\b|Segfault encountered|segfault at |code:? (?:-11|139)\b|status=11/",
        r"EXC_BAD_ACCESS",
        r"signal=SEGV|0xc0000005|access violation|段错误|Speicherzugriffsfehler|proc\(s\): \{.*: -11\b",
        r"^(?:free|malloc|realloc|munmap_chunk)\(\): |double free or corruption|^corrupted (?:size|double)",
        vague=True,
    ),
    Kind(
        "kernel-failed",
        f"A GPU kernel could not be launched, or failed as it ran. {_FIND_THE_KERNEL}",
        r"(?:CUDA|HIP|ROCm)\]?(?: error)?: (?:invalid (?:configuration )?argument"
        r"|unspecified launch failure)",
        r"(?:CU|HIP)BLAS_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR|NOT_SUPPORTED|INVALID_VALUE)",
        r"an illegal instruction was encountered|too many resources requested|the launch timed out",
        r"when stream is capturing",
        vague=True,
    ),
    Kind(
        "unsupported",
        "The engine says that it cannot do this. Leave out the setting that the message names, or try a "
        "newer version.",
        r"^(?:[\w.]*(?:NotImplemented|Value|Assertion|Runtime"
        r"|Validation)Error|Value error|Assertion failed)[:,] "
        r"(?!CUDA|HIP).{0,200}(?:\bunsupported \w|\bonly support"
        r"|\bnot (?:yet |currently )?(?:supported|compatible)"
        r"|(?:does not|doesn't|do not) (?:yet |currently )?support|\bnot implemented for)",
        r"^NotImplementedError|\.(?:c|cpp|cu|m):\d+: .{0,40}(?:unsupported|not implemented|not supported)",
        r"pre-allocated tensor .{0,100}cannot run the operation|This server does not support",
        vague=True,
    ),
    Kind(
        "compile-failed",
        "torch.compile or Triton could not compile the model. Launch without compilation, or "
        "clear its cache.",
        r"^torch\._(?:dynamo|inductor)\.exc\.|^triton\.\S*CompilationError|PassManager::run failed",
        vague=True,
    ),
    Kind(
        "shape-mismatch",
        f"Two tensors that should fit each other do not. {_SHRINK}",
        r"shape '\[.*\]' is invalid for input|size of (?:the )?tensor (?:a )?\(\d+\) must match",
        r"shapes cannot be multiplied|shape mismatch|Sizes of tensors must match|exceeds dimension size",
        r"split_with_sizes expects|doesn't match the broadcast shape",
        vague=True,
    ),
    Kind(
        "dtype-mismatch",
        "A kernel was given a type that it does not take. Try another --dtype, cache type or backend.",
        r"expected scalar type \w+ but found|(?:must|to) have the same dtype|failed to dispatch data type",
        vague=True,
    ),
    Kind(
        "interface-mismatch",
        "A caller and the code that it calls disagree. Install the package versions that this engine pins; "
        "if they are in place, try the latest engine.",
        r"^TypeError: .{0,120}(?:unexpected keyword argument|required (?:positional|keyword-only) argument)",
        r"^TypeError: .{0,120}(?:takes .{1,30} positional arguments? but|incompatible function arguments)",
        r"^AttributeError: .{0,60}(?:Tokenizer|Processor|Config)\w*'? (?:object )?has no attribute",
        r"\(\) (?:expected at most \d+|got multiple values for) argument",
        vague=True,
    ),
]
REFUSED_SETTINGS = Kind(
    "refused-settings",
    "The engine's own check of the launch refused it. Change the setting that the message names.",
    vague=True,
)
ONLY_HOW = {kind.cause for kind in [*SYMPTOMS, REFUSED_SETTINGS]}
