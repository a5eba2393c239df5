"""The kinds of error that say why a server failed, each with its remedy."""

import re

from orchestrator_tools.logs.values import Cause

_FLAG, _LIMIT = r"(?P<flag>[\w-]+)", r"(?P<limit>\d{1,12})"
_CANNOT_OPEN = r"[\w+.-]{0,60}\.so[\d.]{0,20}): cannot open shared object"
SIGNAL_REMEDY = (
    "It did not crash: a signal told it to stop. Find the sender: a health check or a start timeout that "
    "gave up on it, a deployment, a job's time limit, a closed terminal, or a person."
)
DOWNLOAD_REMEDY = (
    "A download failed, since its server could not be reached. Check DNS, proxies and certificates, or fetch "
    "the files on another host and give a local path."
)


class Kind:
    """`flag`, `use` and `limit` in a pattern fill the fields of LogError. Case does not matter.

    A remedy may quote a group that all of its patterns have, as `{library}`.
    """

    def __init__(self, cause: Cause, remedy: str, *patterns: str, vague: bool = False) -> None:
        self.cause, self.remedy = cause, remedy
        self.patterns = [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
        self.vague = vague  # often joined by a message that says more, which then wins


# The first that matches wins.
KINDS = [
    Kind(
        "removed-flag",
        "Use what the message names instead.",
        r"(?P<flag>--[\w-]+)(?:/[\w/-]+)?: (?P<value>\S+) was removed in \w+ [\d.]+; (?P<use>.*)",
        r"(?P<flag>--[\w-]+) (?:\S+ )?as .{1,120} was removed in \w+ [\d.]+; (?P<use>.*)",
        rf"{_FLAG} was removed in \w+ [\d.]+; (?P<use>.*)",
        rf'error while handling .{{1,30}} "{_FLAG}": the argument has been removed\. (?P<use>.*)',
    ),
    Kind(
        "unknown-flag",
        "Remove the flag, or write it as the installed version's --help does.",
        rf"error: unrecognized arguments: {_FLAG}",
        rf"error: ambiguous option: {_FLAG}.{{0,200}}could match (?P<use>.*)",
        rf"error: (?:invalid|unknown) argument: {_FLAG}",
    ),
    Kind(
        "bad-value",
        "Give the flag a value that --help lists.",
        rf"error: argument {_FLAG}",
        rf'error while handling .{{1,30}} "{_FLAG}"',
        rf"error: invalid parameter for argument: {_FLAG}",
        r"invalid (?:tool call|reasoning) parser",
        r"Unsupported cache type",
    ),
    Kind(
        "bad-variable",
        "Unset the variable, or give it a value of the right form. Kubernetes sets NAME_PORT for "
        "each service.",
        r"(?-i:(?P<flag>[A-Z]+_[A-Z_]+)) '.{1,200}' (?:appears to be a URI|must be a valid)",
        r"Invalid value '.{1,200}' for (?:environment variable )?(?-i:(?P<flag>[A-Z]+_[A-Z_]+))",
    ),
    Kind(
        "remote-code",
        "The model ships its own code. Read it, and if you trust it, add --trust-remote-code yourself.",
        r"contains custom code|requires you to execute",
        # Only a message that asks for it. Launches, settings and source lines echo it too.
        r"(?<![\w-])(?:pass(?:ing)?|set(?:ting)?|add(?:ing)?|specify|enable|use|requires?|needs?) "
        r"(?:the )?(?:argument |option |flag )?[`'\"]?(?:--)?trust.remote.code",
    ),
    Kind(
        "draft-context",
        "The draft declares a shorter context than the target. SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1 "
        "keeps the target's context; the draft may guess worse beyond its own.",
        rf"Target model's context_length \(\d+\) is greater than the derived context_length \({_LIMIT}",
    ),
    Kind(
        "context-too-long",
        "Lower the context to a length that the model and the KV cache can hold.",
        rf"is greater than the derived context_length \({_LIMIT}",
        rf"is greater than the derived max_model_len \(\w+={_LIMIT}",
        rf"maximum number of tokens that can be stored in KV cache \({_LIMIT}",
        rf"To serve at least one request.*the estimated maximum model length is {_LIMIT}",
        r"To serve at least one request with the model'?s'? max seq len",
        r"greater than the derived max_model_len",
    ),
    Kind(
        "request-too-long",
        "Shorten the request, or serve with a longer context or a larger batch.",
        r"exceeds the available context size|maximum context length is|context size has been exceeded",
        r"(?:prompt|input) .{0,60}(?:is longer than|is too long|exceeds) the (?:model's |maximum )",
        r"input (?:\(\d+ tokens\) )?is too large to process|Requested token count exceeds",
        r"is longer than the model's context length|Input length \(\d+ tokens\) exceeds|prompt is too long",
    ),
    Kind(
        "over-limit",
        "Bring the setting within the limit that the message states.",
        rf"(?:lower|reduce|decrease) `?{_FLAG}`? to (?:at most|no more than|<=) {_LIMIT}",
        r"max_num_batched_tokens \(\d+\) (?:is smaller than|must be greater than)",
    ),
    Kind(
        "gpu-occupied",
        "Free the GPU, or give the server a smaller share of it. nvidia-smi names what holds it.",
        r"Free memory on device .{0,80}is less than|The memory capacity is unbalanced",
        r"Error in memory profiling|device\(?s?\)? (?:is/are|is|are) busy or unavailable",
    ),
    Kind(
        "no-kv-room",
        "Give the server a larger share of the GPU, a shorter context, or more GPUs.",
        r"Not enough memory\. Please try to increase --mem-fraction-static",
        r"Loaded weights leave no GPU memory for the KV cache|No available memory for the cache blocks",
        r"failed to allocate buffer for (?:kv|rs) cache|kv_cache_init\(\) failed",
    ),
    Kind(
        "kv-cache-full",
        "The requests in flight outgrew the KV cache. Enlarge it, or run fewer requests at once.",
        r"(?:Decode|Prefill) out of memory|failed to find (?:free space in the KV cache|a memory slot)",
        r"failed to decode, ret = 1$|lack of CPU swap space",
        r"could not find a KV slot|failed to find (?:a )?KV cache slot|alloc_req_slots runs out of memory",
        r"Out of memory\. Try to lower your batch size",
    ),
    Kind(
        "not-a-number",
        "The model computed NaN or infinity. Try bfloat16 in place of float16. Try an unquantized KV cache.",
        r"probability tensor contains either|NaN in the logits|Out of range float values are not JSON",
    ),
    Kind(
        "shared-memory",
        "Enlarge /dev/shm (in Docker, --shm-size or --ipc=host).",
        r"Error while (?:creating|attaching to) shared memory segment|failed to extend /dev/shm",
        r"No space left on device.*/dev/shm",
        r"unable to allocate shared memory|insufficient shared memory \(shm",
    ),
    Kind(
        "host-memory",
        "The machine's own memory ran out. Raise the memory limit, or load less at once.",
        r"DefaultCPUAllocator: (?:can't allocate|not enough) memory|Cannot allocate memory|std::bad_alloc",
        r"^MemoryError|due to the node running low on memory|(?:unable|failed) to allocate CPU\w* buffer",
        r"ggml_aligned_malloc: insufficient memory|ggml_backend_cpu_\w+: failed to allocate",
        r"Too large swap space|paging file is too small",
    ),
    Kind(
        "stopped-from-outside",
        SIGNAL_REMEDY,
        r"^KeyboardInterrupt|SignalException: Process \d+ got signal",
        r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT|\*\*\* SIGTERM received",
    ),
    Kind(
        "killed",
        "The kernel killed it for want of host memory. Raise the memory limit, or have it keep less there.",
        r"Out of memory: Kill|OOMKilled|(?<!-)oom[-_]kill|OOM killer",
        vague=True,
    ),
    Kind(
        "killed",
        "The process was killed, most often for want of host memory. Look for the OOM killer in dmesg.",
        r"(?:^|\d\s+|: )Killed(?:$|:| )|已杀死|Getötet|Убито|signal[=:] ?KILL|proc\(s\): \{.*: -9\b",
        r"exit(?:ed with)? ?(?:code|status) *[:=]? *(?:-9|137)\b|status=9/|SIGKILL",
        vague=True,
    ),
    Kind(
        "out-of-memory",
        "Free the GPU, reserve less of it for the cache, or spread the model over more GPUs.",
        r"(?:CUDA|HIP|XPU|NPU|ROCm|MPS backend)\b.{0,80}out of memory|torch\.[\w.]*OutOfMemoryError",
        r"cudaMalloc failed|(?:CU|HIP|ROC)BLAS_STATUS_ALLOC_FAILED|(?:CUDA_ERROR|hipError)_?OUT_?OF_?MEMORY",
        r"(?:unable|failed) to allocate .{0,40}buffer|OutOf(?:Device)?Memory|OUT_OF_DEVICE_MEMORY",
        r"Device memory allocation of size \d+ failed",
        r"Cuda failure.{0,60}out of memory|RESOURCE_EXHAUSTED",
        r"cuda_?ErrorMemoryAllocation|failed to allocate compute \w* ?buffers|OUT_OF_RESOURCES",
        vague=True,
    ),
    Kind(
        "driver-mismatch",
        "The libcuda that was loaded is not the host driver's own. In a container, that is the image's CUDA "
        "compatibility library, loaded in place of the host's newer driver, so upgrading the driver does not "
        "help. Put the host's libraries first in LD_LIBRARY_PATH (/usr/lib/x86_64-linux-gnu, or "
        "/usr/local/nvidia/lib64), or take /usr/local/cuda/compat out of it and of /etc/ld.so.conf.d. "
        "Outside a container, reboot if the driver was just replaced.",
        r"unsupported display driver|SYSTEM_?DRIVER_?MISMATCH|\b(?:CUDA error|Error|Cuda failure):? 803\b",
    ),
    Kind(
        "driver-mismatch",
        "The image's CUDA compatibility library was loaded, and this card cannot use one. Take "
        "/usr/local/cuda/compat out of LD_LIBRARY_PATH and /etc/ld.so.conf.d. If the host's driver is then "
        "too old, upgrade it. Outside a container, reboot if the driver was just replaced.",
        r"forward compatibility was attempted|COMPAT_?NOT_?SUPPORTED_?ON_?DEVICE",
    ),
    Kind(
        "driver-mismatch",
        "The driver's libraries were replaced while its old kernel module stayed loaded. Reboot the host.",
        r"Driver/library version mismatch|NVMLError_LibRmVersionMismatch",
    ),
    Kind(
        "driver-mismatch",
        "The driver does not fit the CUDA that this build uses. Upgrade the driver, or install a build for "
        "an older CUDA.",
        r"PTX was compiled with an unsupported toolchain",
        r"driver version is insufficient|Unsupported \.version",
        r"NVIDIA driver on your system is too old",
        r"unsatisfied condition: cuda>=|UnsupportedPtxVersion",
        r"API call is not supported in the installed CUDA driver",
        r"device kernel image is invalid|cudaErrorInsufficientDriver",
    ),
    Kind(
        "unsupported-dtype",
        "Launch with a --dtype that this card and this quantization support, such as half.",
        r"Bfloat16 is only supported on GPUs|torch\.bfloat16 is not supported for quantization",
    ),
    Kind(
        "unsupported-gpu",
        "This build or feature has no kernels for the card. Install a build made for it, or choose another "
        "backend or quantization.",
        r"no kernel image is available|invalid device function|NoBinaryForGpu|Unsupported gpu architecture",
        r"not supported for the current GPU|Minimum capability: \d|only supports? (?:Ampere|Hopper|sm_?\d)",
        r"(?:requires?|only supported on|only supports?) .{0,50}(?:compute capability|\bsm_?\d\d|CUDA arch)",
        r"not supported (?:in|on) this architecture|TensileLibrary.{0,80}for GPU arch|ARCH_MISMATCH",
        r"has no device code compatible with|out of resource: shared memory",
        r"No kernel named \w+|Unsupported (?:CUDA|GPU|SM) arch",
        r"Unknown CUDA arch|does not support 16-bit storage",
        r"requires \.target sm_\d+|not supported on \.target|is not compatible with the current PyTorch",
        r"(?:requires?|only supports?) .{0,40}(?:Hopper|Ampere|Blackwell)|No compiled \w+ .{0,40}capability",
        r"'sm_\w+' is not (?:defined|a recog)",
    ),
    Kind(
        "illegal-instruction",
        "The build uses instructions that this processor lacks. Build it on this machine, or for a "
        "plainer one.",
        r"(?<!an )Illegal (?:hardware )?instruction|\bSIGILL\b|code:? (?:-4|132)\b|status=4/",
        r"0xc000001d|signal=ILL|非法指令",
    ),
    Kind(
        "gpu-fault",
        "The card or its driver failed. Look for Xid or amdgpu lines in dmesg, and try another card.",
        r"uncorrectable (?:ECC|NVLink) error|fallen off the bus|NVRM: Xid|DeviceLost|DEVICE_LOST|GPU Hang",
        r"CommandBufferCallbackError(?:Hang|SubmissionsIgnored|InnocentVictim)|GPU is lost",
    ),
    Kind(
        "no-gpu",
        "CUDA waits for NVSwitch's fabric. Start nvidia-fabricmanager on the host, in the driver's version.",
        r"system not yet initialized",
    ),
    Kind(
        "no-gpu",
        "Check the driver, and that the process or its container can see a GPU.",
        r"Failed to infer device type|No (?:CUDA|HIP) GPUs are available|Found no NVIDIA driver",
        r"no (?:CUDA|ROCm)-capable device is detected|No accelerator \(",
        r"lib(?:cuda|nvidia-ml)\.so(?:\.1)?: cannot open",
        r"NVML Shared Library Not Found|could not select device driver|\b0 active drivers",
        r"Device string must not be empty|Torch not compiled with CUDA enabled|NVMLError_DriverNotLoaded",
        r"No device of requested type available|ErrorIncompatibleDriver|CUDA driver initialization failed",
    ),
    Kind(
        "toolchain",
        "Install Python's headers (python3-dev, or python3-devel) for the Python that runs the engine.",
        r"Python\.h: No such file",
    ),
    Kind(
        "toolchain",
        "Kernels are compiled at run time, and that failed. Install a C++ compiler, ninja and a whole CUDA "
        "toolkit of the version that PyTorch was built for, and point CUDA_HOME at it.",
        r"fatal error: \S+: No such file|Failed to find C compiler",
        r"No working C\+\+ compiler|cannot find -l\w",
        r"Could not find nvcc|CUDA_HOME .{0,40}not set|nvcc fatal|unsupported GNU version|Ninja is required",
        r"No such file or directory: '\S*(?:nvcc|ninja|gcc|g\+\+|ptxas)'",
        r"(?:nvcc|ninja): (?:command )?not found",
    ),
    Kind(
        "toolchain",
        "A kernel failed to compile at run time. The compiler's own message, further up, says why.",
        r"Command '\[.{0,80}(?:gcc|g\+\+|/cc|c\+\+|nvcc|ninja)'.*non-zero|Error building extension",
        r"Ninja build failed|\.(?:cu|cuh|cpp|c|h|hpp)(?:\(\d+\)|:\d+:\d+): error",
        vague=True,
    ),
    Kind(
        "collective-timeout",
        "One rank never reached a collective that the others waited in. Look in each rank's log and stacks "
        "for the one that differs.",
        r"Watchdog caught collective operation timeout|Timed out waiting \d+ms for (?:recv|send)",
        r"Timed out after \d+ seconds waiting for clients",
        r"Timeout at NCCL work",
        r"client socket has timed out|wait timeout after \d+ms",
        r"monitoredBarrier|Dist\w+Error: Socket Timeout|ProcessGroupNCCL's watchdog got stuck",
        r"other ranks that didn't finish loading",
        r"DeepEP (?:error: )?(?:CPU recv )?timeout|timeout \(dispatch CPU\)",
    ),
    Kind(
        "watchdog",
        "A step hung until the engine gave up on it. Take each rank's stacks while it hangs: "
        "`orchestrator run crash_or_hang`.",
        r"watchdog timeout|Engine iteration timed out|RPC call to \w+ timed out|No heartbeat received",
        r"didn't reply within \d+ms",
        r"RayChannelTimeoutError|couldn't get a response from detokenizer",
    ),
    Kind(
        "rank-network",
        "The ranks cannot connect to each other. Set GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME to the "
        "interface that they share, and check the firewall.",
        r"Gloo connectFullMesh failed|Unable to find address for: |no socket interface found",
        r"ibv_\w+ failed|nvshmem.{0,60}(?:init|transport).{0,30}fail",
    ),
    Kind(
        "port-taken",
        "Find what listens on the port, and stop it if it is a stale copy of this server.",
        r"address already in use|EADDRINUSE|is used by a process already",
        r"couldn't bind (?:HTTP|to) server socket",
    ),
    Kind(
        "kv-transfer",
        "The KV cache did not get from the prefill server to the decode server. Read the other side's log, "
        "and check the network device that the transfer uses.",
        r"KVTransferError|fail to receive KV Cache|(?:Prefill bootstrap|(?:Decode|Prefill) transfer) failed",
        r"NIXL_ERR_|nixl\w+Error|Mooncake Transfer Engine initialization failed",
    ),
    Kind(
        "ray-cluster",
        "Ray cannot give the engine the GPUs that it asks for. Compare `ray status` with the parallel "
        "sizes, and set each node's own address.",
        r"Ray does not allocate any GPUs|Cannot provide a placement group",
        r"No available node types can fulfill",
        r"Current node has no GPU available|Every node should have a unique IP",
    ),
    Kind(
        "start-method",
        "Workers cannot be started this way. Guard the script with `if __name__ == '__main__'`, touch no GPU "
        "before the engine starts, and have it spawn its workers.",
        r"Cannot re-initialize CUDA in forked subprocess|An attempt has been made to start a new process",
        r"daemonic processes are not allowed to have children",
    ),
    Kind(
        "rpc-peer",
        "An rpc-server could not be reached, or has died. Read its own log, and build both "
        "sides from one version.",
        r"Remote RPC server crashed|RPC server version mismatch|ggml-rpc\.cpp:\d+: GGML_ASSERT\(status\)",
    ),
    Kind(
        "proxy",
        "Add 127.0.0.1 and localhost to no_proxy, or launch without the proxy variables.",
        r"ProxyError|Unknown scheme for proxy URL",
    ),
    Kind(
        "missing-eagle3-methods",
        "This target's model code cannot feed an EAGLE3 draft. If you have patched it, check that the method "
        "is inside the class. If not, upgrade the engine, or use another kind of draft.",
        r"(?:no attribute|not implement) '?set_eagle3_layers_to_capture|does not support EAGLE3 interface",
    ),
    Kind(
        "tree-unsupported",
        "Set --speculative-eagle-topk 1, or choose another attention backend.",
        r"backend only supports topk = 1|speculative_eagle_topk > 1 with page_size > 1",
    ),
    Kind(
        "wrong-speculative-method",
        "The draft is not of the kind that --speculative-config names. Correct its method.",
        r"Model architectures \['Eagle.{0,80} are not supported for now",
    ),
    Kind(
        "vocabulary-mismatch",
        "Use a draft with the target's tokenizer.",
        r"draft model should have the same vocabulary size",
        r"draft (?:model )?vocabs? .{0,40}(?:must|not compat)",
    ),
    Kind(
        "unknown-architecture",
        "The engine is older than this model. Upgrade it, and Transformers if it uses that, to a version "
        "that knows the model.",
        r"cannot import name '\w+(?:Config|Processor|Tokenizer\w*|For[A-Z]\w+)' from 'transformers",
        r"No module named 'transformers\.models\.\w+'",
        r"(?:model|checkpoint) (?:requires|needs) (?:a newer|(?:transformers|vllm|sglang) ?(?:version )?>)",
        r"does not recognize this architecture",
        r"has no (?:SGlang|vLLM) implementation|are not supported for now",
        r"unknown (?:model architecture|pre-tokenizer type|projector type)|Unsupported architectures?:",
        r"Unrecognized configuration class|Unrecognized model in ",
        r"with architecture \S+ is not supported yet|unsupported model architecture",
        r"Model architectures .{0,200}not supported",
        r"implementation of \w+ is not compatible with (?:vLLM|SGLang)",
        r"Tokenizer class \w+ does not exist|Cannot find model module|unknown (?:rope scaling|tokenizer:)",
    ),
    Kind(
        "unknown-architecture",
        "The model is stored in a format that this build does not know, so the engine is older than the "
        "model, or the file was made for a fork. Upgrade the engine, or use another quantization.",
        r"has invalid ggml type|unrecognized tensor type|Unknown quantization (?:method|type)",
        r"GGUF file is version \d+ but this software only supports",
    ),
    Kind(
        "quantization-mismatch",
        "Remove --quantization: the checkpoint names its own.",
        r"does not match the quantization|Cannot find the config file for \w+",
    ),
    Kind(
        "needs-flash-attention",
        "Launch with --flash-attn on, or without a quantized --cache-type-v.",
        r"V cache quantization requires flash_attn|quantized V cache .{0,40}requires Flash Attention",
    ),
    Kind(
        "indivisible-shape",
        "Split over this many ranks, a weight no longer fits the quantization's blocks. Use fewer ranks, "
        "expert parallelism, or another quantization.",
        r"not divisible by (?:weight quantization|min_thread|group.size|block|tile_)",
        r"not aligned with the quantized weight shape|size_[nk] (?:= \d+ )?(?:is not|must be) divisible",
    ),
    Kind(
        "bad-tensor-parallel",
        "Choose a number of ranks that divides the model's heads and fits the visible GPUs.",
        rf"is larger than the number of available GPUs \({_LIMIT}",
        r"divisible by (?:the )?(?:tensor.parallel|tp.size)|AssertionError: \d+ is not divisible by \d+",
        r"assert .{0,60}heads % .{0,20}tp_size|assert .{0,20}tp_size % .{0,40}heads|invalid device ordinal",
        r"number of required GPUs exceeds the total|Duplicate GPU detected",
        r"is not divisible by (?:tp_size|world.size|the number of)",
        r"must be divisible by (?:tp|dp|ep|attn_tp)_size",
        r"assert .{0,60}% .{0,20}(?:tp|world)_size == 0|device >= 0 && device < num_gpus",
    ),
    Kind(
        "missing-shard",
        "A part of a split model is missing or out of place. Download every part, and name the first.",
        r"illegal split file|invalid split (?:count|file)",
        r"failed to load GGUF split|Weight files? .{0,80}missing",
        r"(?:No such file|failed to open|does not appear to have).{0,300}-\d{5}-of-\d{5,6}\.",
    ),
    Kind(
        "model-damaged",
        "Download the model again, and check its hash. A Git LFS pointer or an error page looks like this.",
        r"Error while deserializing header|data is not within the file bounds|invalid magic (?:char|number)",
        r"PytorchStreamReader failed|invalid load key|unexpectedly reached end of file|HeaderTooLarge",
        r"gguf_\w+: failed to read (?:magic|header|key-value)|is not a valid JSON file",
        r"unknown \(magic, version\)|\(bad magic\)|invalid model file|GGUFv1 is no longer supported",
        r"MetadataIncompleteBuffer|InvalidHeaderDeserialization|gguf_\w+: failed to read tensor",
    ),
    Kind(
        "weights-mismatch",
        "The weights are not what the config and this version of the engine expect. If the model is newer "
        "than the engine, upgrade the engine. If not, check that the files come from one checkpoint.",
        r"tensor '\S+' (?:has wrong shape|not found)|missing tensor '",
        r"wrong number of tensors|key not found in model",
        r"unable to find tensor ",
        r"size mismatch for \S+|weights were not initialized from checkpoint|no module or parameter named",
        r"KeyError: ['\"][\w.]+\.(?:weight|bias|qweight|qzeros|g_idx|scales|\w*weight\w*|\w+_scale\w*)['\"]",
        r"KeyError: ['\"][\w.]*(?:layers|blocks)\.\d+\.",
        r"Attempted to load weight .{0,80}into parameter|assert .{0,60}shape.{0,20} == loaded_weight\.shape",
        r"assert loaded_weight\.shape|assert param\.size\(\) == loaded_weight|in loading state_dict",
        r"Unexpected weight:? |Some weights are not initialized from checkpoints|not found in params_dict",
    ),
    Kind(
        "model-config",
        "This version cannot read the model's config or tokenizer. Upgrade the engine and Transformers, or "
        "use the files that the model came with.",
        r"`rope_scaling` must be|assert .\w+. in rope_scaling|KeyError: '(?:rope_type|rope_theta|factor)'",
        r"Unknown RoPE scaling type|rope_scaling should have|did not match any variant of untagged enum",
        r"'\w+Config' object has no attribute '(?:vocab_size"
        r"|num_\w+|hidden_size|rope_\w+|head_dim|\w+_token_id)'",
    ),
    Kind(
        "lora-adapter",
        "The adapter could not be used. Check its path, that it was made for this model, and that its rank "
        "and modules are within what the launch allows.",
        r"Loading lora .{0,300}failed|No adapter found for|LoRA rank \d+ is greater than",
        r"is unsupported LoRA weight|expected target modules in|LoRA is not enabled|failed to apply lora",
    ),
    Kind(
        "network",
        "gpt-oss downloads its vocabulary at the start, even if the model is on disk, and this host could "
        "not fetch it. Put o200k_base.tiktoken and cl100k_base.tiktoken in a folder, and name that in "
        "TIKTOKEN_ENCODINGS_BASE.",
        r"download(?:ing)? or load(?:ing)? vocab file",
    ),
    Kind(
        "network",
        "Downloads are switched off (HF_HUB_OFFLINE or local_files_only), and a file is not in the cache. "
        "Fetch it on a host with a network, and check that HF_HOME names the cache that holds it.",
        r"OfflineModeIsEnabled|offline mode is enabled|outgoing traffic has been disabled",
    ),
    Kind(
        "network",
        DOWNLOAD_REMEDY,
        r"Name or service not known|getaddrinfo failed|Could(?: not|n't) resolve host|<urlopen error ",
        r"HTTPSConnectionPool\(host=.{0,200}(?:Max retries exceeded|timed out)|HTTPLIB failed: ",
        r"error sending request for url|check your (?:internet connection\)|connection and try again)",
        r"couldn't connect to 'https?://|Temporary failure in name resolution|NameResolutionError",
        r"error from HF API, response code: 5|Network is unreachable|curl_easy_perform\(\) failed",
        r"CERTIFICATE_VERIFY_FAILED|HTTPSConnectionPool\(host='(?:huggingface|hf-|[\w.-]*hf\.co)",
    ),
    Kind(
        "permission",
        "Give the server's user the right to that path, or point the engine at one that it may use.",
        r"Permission denied|Read-only file system",
    ),
    Kind(
        "model-missing",
        "Correct the model's path, finish its download, or log in to the hub that holds it.",
        r"Repo id must |is not a local folder and is not a valid model identifier|GatedRepo|gated repo",
        r"Can't load tokenizer for |error from HF API",
        r"No model weights found|RevisionNotFoundError|error: model is private or does not exist",
        r"Can't load the configuration of|Cannot find any model weights|failed to open GGUF file",
        r"Invalid repository ID or local directory",
        r"RepositoryNotFoundError|does not appear to have a file named",
        r"LocalEntryNotFoundError|No supported config format found",
        r"failed to open \S+\.gguf|Incorrect path_or_model",
        r"No such file or directory: \S+(?:config\.json|\.safetensors|\.gguf)",
    ),
    Kind(
        "chat-template",
        "The chat template is missing, or refuses this conversation. Give the model's own template, "
        "or change "
        "the messages as the error says.",
        r"TemplateError|TemplateSyntaxError|jinja2\.exceptions|Jinja Exception|roles must alternate",
        r"default chat template is no longer allowed|chat_template is not set|requires --jinja flag",
        r"failed to (?:parse|apply) (?:the )?(?:chat )?template|custom template is not supported",
        r"Unable to generate parser for this template|System message must be at the beginning",
        r"Value is not callable: .{0,80}at row \d+|Unknown (?:method|filter).{0,60}at row \d+",
    ),
    Kind(
        "media-input",
        "An image, a video or a sound in the request could not be used. Check the file, the limits on "
        "media, and that the model and its projector take this kind.",
        r"(?:image|audio|video) input is not supported",
        r"cannot identify image file|Failed to load image or audio",
        r"At most \d+ \w+\(s\) may be provided",
        r"multimodal tokens to \d+ placeholders|is not a multimodal model",
        r"failed to (?:process|encode|decode) image|Image features and image tokens do not match",
    ),
    Kind(
        "output-parsing",
        "The server could not parse a tool call or the model's output. Check that the parser and the chat "
        "template are the model's own, and try the latest version.",
        r"Failed to parse (?:input at pos|tool call)|Invalid diff: ",
        r"Error in extracting tool call|HarmonyError",
        r"Error trying to handle streaming tool call",
    ),
    Kind(
        "bad-request",
        "A request is not valid JSON, or one of its fields has the wrong type or is missing. Mend the client "
        "that sent it. `orchestrator run crash_or_hang` can find the field.",
        r'"message":"\[json\.exception\.parse_error\.101\]',
        r"json\.exception\.(?:type_error\.302|out_of_range\.403)",
    ),
    Kind(
        "disk-full",
        "Free some disk space, or move the cache.",
        r"No space left on device|Disk quota exceeded",
    ),
    Kind(
        "grammar",
        "The grammar or JSON schema of a request, or of its tools, could not be built or followed. Simplify "
        "it, or try the latest version.",
        r"error parsing grammar|failed to parse grammar|empty grammar stack|JSON schema conversion failed",
        r"Failed to advance FSM|Failed to compile (?:json |regex |ebnf )?grammar",
        r"Failed to initialize samplers|Unrecognized schema|features not supported by xgrammar",
    ),
    Kind(
        "process-limit",
        "Raise the limit on open files or threads (ulimit -n, ulimit -u, or the container's).",
        r"Too many open files|can't start new thread|Thread creation failed|pthread_create failed",
    ),
    Kind(
        "stale-cache",
        "The compile cache holds a damaged entry. Delete the cache that the message names, and start again.",
        r"corrupted compil\w+ (?:artifact|cache)|Bytes object is corrupted, checksum does not match",
    ),
    Kind(
        "missing-library",
        "{library} is a part of the GPU's toolkit, and this build needs that very version. Install it and "
        "put its folder in LD_LIBRARY_PATH, or install a build for the toolkit that is there.",
        r"(?P<library>lib(?:cu(?:da|blas|dnn|fft|rand|solver|sparse|pti|file)|nv|nccl|amdhip|hip|roc|rccl)"
        rf"{_CANNOT_OPEN}",
    ),
    Kind(
        "missing-library",
        "{library} is a part of llama.cpp. Keep it beside the program, or put its folder in LD_LIBRARY_PATH.",
        rf"(?P<library>lib(?:llama|ggml|mtmd){_CANNOT_OPEN}",
    ),
    Kind(
        "missing-library",
        "The system library {library} is missing, so reinstalling a Python package or the engine does not "
        "help. Install the system's package that holds it, in the image if there is one: `apt-file search "
        "{library}` or `dnf provides {library}` names it.",
        rf"(?<![\w.-])(?P<library>lib(?!torch|c10|tvm){_CANNOT_OPEN}",
    ),
    Kind(
        "missing-library",
        "This build needs {library}, which is newer than the system's C or C++ library. Use a newer image or "
        "system, or build it here. In a conda environment, upgrade its libstdcxx.",
        r"version [`'](?P<library>(?:GLIBC|GLIBCXX|CXXABI)_[\d.]{1,12})' not found",
    ),
    Kind(
        "import-error",
        "Launch from the environment in which the engine and its libraries are installed.",
        r"python[\d.]*: No module named|Error while finding module specification",
        r"while loading shared libraries",
    ),
    Kind(
        "import-error",
        "Install the package versions that this engine pins, in the environment that runs it.",
        r"ModuleNotFoundError: |ImportError: |undefined symbol: ",
        r"version `\w+_[\d.]+' not found|Library not loaded",
        r"cannot open shared object file|operator \w+::\w+ does not exist|'_OpNamespace' '\w+' object has no",
        r"module '[\w.]+' has no attribute|numpy\.dtype size changed",
        r"is already used by a Transformers config",
        r"is installed with version \S+ which is less than|PackageNotFoundError",
        r"with minimum required version \S+ is not installed|Could not run '\w+::\w+' with arguments from",
        r"Could not load (?:any )?(?:dynamic )?librar",
        r"DLL load failed|PyTorch and torchvision were compiled with",
        vague=True,
    ),
    Kind(
        "nccl",
        "Start with NCCL_DEBUG=INFO to see which transport fails. Try NCCL_P2P_DISABLE=1.",
        r"NCCL error|nccl(?:System|Internal|UnhandledCuda)Error",
        vague=True,
    ),
]
