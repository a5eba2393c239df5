"""The shapes by which a line is told to be an error, a consequence of one, or a sign of life.

None of them names a cause; `naming.py` does that.
"""

import re


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


# The course of a process.
START = any_of(
    r"^server_args=(?:ServerArgs\(|\{)",
    r"^non-default args: |^vLLM API server version",
    r"verbosity = \d+ \(adjust|^build: \d+ \(|^main: build = \d|^system_info: n_threads",
    r"^usage: \S",
    # These end a start before it has logged anything else.
    r"^error: invalid argument|^error while handling (?:argument|environment)",
    r"^\S*python[\d.]*: (?:No module named|Error while finding)|^\S+: error while loading shared libraries",
)
READY = any_of(
    r"The server is fired up and ready",
    r"Application startup complete",
    r"server is listening on http\S+(?: - starting the main loop)?$|starting the main loop",
    r"(?:main|llama_server): model loaded|llama_server: listening on http",
)
SHUTTING_DOWN = any_of(r"Waiting for application shutdown")
ASKED_TO_STOP = any_of(r"SIGTERM received|received signal=SIG(?:TERM|INT)|^\^C|Received second interrupt")
FAREWELL = any_of(r"^ *Shutting down|shutdown triggered|cleaning up before exit", ASKED_TO_STOP.pattern)
CLEANING_UP = any_of(
    r"Received sigquit|SIGQUIT received|kill_process_tree called"
    r"|Killing local vLLM worker|Got fatal signal from"
)
SERVED = any_of(
    r'POST /\S+ (?:HTTP/[\d.]+"|\S+) 200\b', r"^Decode batch", r"\| +total time =|^ *total time ="
)
SERVER_ERROR = any_of(r'POST /\S+ (?:HTTP/[\d.]+"|\S+) 5\d\d\b')
FAILED_REQUEST = any_of(r"got exception: |send_error: ")  # llama-server does not always log the status
ENGINE_GONE = any_of(r"Engine\w*Dead|(?i:sigquit)|died unexpectedly")
STALLED = any_of(r"No available shared memory broadcast block found")
RUNNING = re.compile(r"#running-req: (\d+)|Running: (\d+) reqs|num_running_reqs=(\d+)")
SLOT_TAKEN, SLOT_FREED = re.compile(r"\| processing task"), re.compile(r"\| stop processing")

# Python's tracebacks.
HEADER = re.compile(r"Traceback \(most recent call last\)")
FRAME = re.compile(r'File "(?P<path>[^"]+)", line (?P<line>\d+),?(?: in (?P<function>\S+))?')
RAISES_MESSAGE = re.compile(r"raise [\w.]+\(f?[\"']")
CHAINED = any_of(r"During handling of the above exception", r"The above exception was the direct cause")
EXCEPTION = re.compile(
    r"(?:[A-Za-z_][\w.]*\.)?(?:[A-Z_]\w*(?:Error|Exception"
    r"|Interrupt|ExceptionGroup)|Exception|ExceptionGroup)"
    r"(?:\([\w.]+\))?(?::|$)|[a-z_][\w.]*\.(?:Error|[a-z]*error|timeout):"
)
ANY_CLASS = re.compile(r"(?:[A-Za-z_][\w.]*\.)?_?[A-Z][a-z]\w*(?:: |$)")  # trusted only below a frame
PYDANTIC_REASON = re.compile(r"(?:Value error|Assertion failed), ")
OUTERMOST_FRAME = any_of(r"runpy", r"/bin/[\w-]+$", r"multiprocessing[/\\](?:process|spawn)")

# What is logged just above a traceback.
ANNOUNCES_DEATH = any_of(
    r"hit an exception|failed to start|fatal error|Exception in worker|Error executing method",
    r"Engine background task failed|Initialization failed",
)
ANNOUNCES_SURVIVAL = any_of(
    r"(?i:failed to import|ignor(?:e|ed|ing)\b|will retry|retrying|Logging error)",
    r"(?i:fall(?:ing)? back(?! to Transformers))",  # that one is a warning by itself
)

# A death outside Python.
NATIVE = any_of(
    r"GGML_ASSERT|GGML_ABORT",
    r"(?:ggml|llama|server|src|common)[\w/\\.-]*\.(?:c|cpp|cu|cuh|h|m):\d+: (?!warning|note|error)\S",
    r"\b(?:CUDA|HIP|ROCm|MUSA|CANN|SYCL|cuBLAS|CUBLAS) error(?: \d+)?(?::| at )",
    r"Assertion [`'\"(].*failed|^Assertion failed: ",
    r"^what\(\): |uncaught exception of type|^terminate called after throwing",
    r"^SIG(?:SEGV|ILL|BUS|FPE): |EXC_BAD_ACCESS",
    r"^Fatal Python error: |Segfault encountered|Caught signal \d+|\*\*\* SIG[A-Z]+ received",
    r"Memory access fault by GPU|HW Exception by GPU|HSA_STATUS_ERROR|LLVM ERROR",
    r"Watchdog caught collective|[Ww]atchdog timeout|Engine iteration timed out",
    r"Exception caught at file:|Native API (?:failed|returns)|\bassert\(.*\) failed",
    r"^(?:free|malloc|realloc|munmap_chunk)\(\): |^double free or corruption|^corrupted (?:size|double)",
    r"stack smashing detected|AddressSanitizer: |panicked at ",
    r"Out of memory: Kill|NVRM: Xid",
    r"^[\w./-]+(?: \w+)?: error: (?:argument|unrecognized|ambiguous|the following|--)",
    r"^(?:error: (?:invalid|unknown)|Invalid|Unknown) (?:argument|parameter)|^error while handling ",
    r"error while loading shared libraries|symbol lookup error|version `\w+_[\d.]+' not found|^dyld\S*: ",
    r"^\S*python[\d.]*: (?:No module named|Error while finding)",
)
# A process's end, as its shell, parent or supervisor tells it.
EXIT = any_of(
    r"(?:^|\d\s+|: )(?:Segmentation fault|Illegal instruction|Bus error|Floating point exception"
    r"|Killed|Aborted)"
    r"(?::? \d+)?(?:$|\s{2}| \(core dumped\)| +[./\w-]*(?:python|vllm|sglang|llama))",
    r"^zsh: (?:segmentation fault|killed|abort|illegal hardware|bus error)|\bsegfault at [\da-f]+ ",
    r"(?:received|terminated (?:by|with)) signal SIG(?!TERM|INT)[A-Z]+|\(core dumped\)",
    r"(?i:exit(?:ed with)? ?(?:code|status) *[:=]? *(?:-(?:4|6|7|8|9|11)|13[24-79])\b)",
    r"\bdumped core\b|signal: (?:aborted|killed|segmentation|illegal)",
    r"(?i:(?:status|code):? 0xc0000[\da-f]{3})",
    r"^(?:已杀死|段错误|非法指令|Getötet|Speicherzugriffsfehler|Убито)",
    r"code=(?:killed|dumped), (?:status|signal)=(?!15|2/|TERM|INT)",
    r"OOMKilled|(?<!-)oom-kill|killed by the OOM killer",
)
# Without a level, an error is told by its words.
COMPLAINT = any_of(
    r"(?i:^(?:fatal )?error\b(?! *[=\d]))",
    r"(?i:(?:^|[:\]] +|\) )(?:fatal error|error)(?: #?[\w-]+)?:\s)",
    r"^(?:srv +|slot +)?[\w():~]+: .*\b(?:[Ff]ailed|error|[Uu]nable to|[Cc]ould(?:n't| not))\b",
    r"^(?:srv +|slot +)?\w+_\w+: .*(?:\bcannot\b|\binvalid\b|unknown model|not enough space|requires flash)",
    r"\s[a-z]+_[a-z_]+: (?:failed|error|unable)\b|\w failed (?:for request|with (?:error|status))",
    r"got exception: |^\S+ fatal +: |command not found|ld: cannot find|NCCL WARN (?:Cuda failure|Error)",
    r"Health check failed|Initialization failed|\bdied\b|\bis dead\b|crashed with",
    r"ggml_print_backtrace|ggml_abort|Gloo connectFullMesh failed",
    SERVER_ERROR.pattern,
    r'^\{"(?:error|object)": ?(?:\{|"error")',
    r"^(?:Failed|Unable) to |^Cuda failure|^ggml_vulkan: Device memory allocation|^vk::\w+::\w+: Error",
)
TROUBLE = re.compile(
    r"(?i)(?<![\w/'=-])(?:fail(?:s|ed|ure)?|error|exception|cannot|can't|could not|couldn't|unable to|invalid"
    r"|not (?:found|supported|enough)|no (?:such|kernel|space"
    r"|module)|unsupported|out of memory|timed out|denied"
    r"|exceeds|is (?:larger|longer|greater) than|too (?:large|long|many))(?![\w/=-])"
)
HARMLESS = any_of(
    r"this (?:warning )?is normal|\bNCCL INFO ",
    r"(?i:^warning\b|: warning:|Warning: |^ignor(?:e|ed|ing)\b)",
    r"(?i:[,.-] ignor(?:ed|ing)\b|falling back|fall ?back to|\bretrying\b)",
    r"Failed to import (?:Triton|from)|Exception caught\. Request id|failed to find ggml_backend_init",
    r"failed to (?:mlock|fit params|set (?:process|thread) priority)|failed to load \S+\.(?:so|dll)",
    r"^llama_model_loader: - |^print_info: |^llm_load_print_meta: |example_format|chat_template",
    r"^Received request |^Receive: obj=|^Finish: obj=|Dumping (?:input|scheduler)",
    r"^SchedulerOutput\(|^SchedulerStats\(|Pyspy failed|^Failed to get |^Unable to register cu",
    r"^frame #|^\d+\s+\S+: No such file or directory",
)
# It only says that something else went wrong.
CONSEQUENCE = any_of(
    r"Engine(?: core|Core| process) (?:initialization failed|failed to start|encountered|proc \S+ died)",
    r"WorkerProc (?:failed to start|initialization failed|hit an exception)|Worker failed with error",
    r"Engine\w*Dead\w*|MQClientClosedError",
    r"Background loop (?:has errored|is stopped)|Engine loop (?:has died|is)",
    r"Got fatal signal from worker",
    r"Task finished unexpectedly|Engine background task failed|output_handler failed|Executor failed",
    r"Worker (?:proc )?\S+ (?:pid \d+ )?died|worker died|Exception in worker|Error executing method",
    r"hit an exception|Received sigquit|Initialization failed|scheduler (?:is dead|died)|Health check failed",
    r"(?i:Capture (?:\w+ )?cuda graph failed)|previous error during capture",
    r"^EOFError(?::? *$|: Ran out)|BrokenPipeError|ConnectionResetError",
    r"Connection (?:closed|reset) by (?:remote )?peer",
    r"Connection refused|RemoteDisconnected|RemoteProtocolError",
    r"remote process exited|Socket closed|Broken pipe",
    r"CancelledError|^SystemExit|RuntimeError: cancelled",
    r"Event loop is closed|ZMQError: (?:Operation not|Context)",
    r"ExceptionGroup|ChildFailedError|ProcessRaisedException|RayTaskError|RayActorError|ActorDiedError",
    r"Could not load Llama model from|Failed to (?:load model from file|create llama_context)",
    r"validation errors? for |BackendCompilerFailed: .*raised:$",
    r"failed to be inspected|Error raised in subprocess",
    r"CalledProcessError|Error building extension|Ninja build failed|^ninja: build stopped",
    r"response already started|Exception in (?:ASGI application|callback)|exception was never retrieved",
    r"Error in (?:chat )?completion stream generator|Error in preprocessing prompt",
    r"(?i:(?:failed|unable) to load (?:the )?(?:\w+ )?model)(?:,? '[^']*'| from (?:(?!: ).)*|\.?)$",
    r"exiting due to|\.service: Failed with result '(?!oom)",
    r"while trying to fit params|(?i:failed to create (?:llama_)?context)|^terminate called ",
    r"\.(?:cu|cpp):\d+: (?:!\")?(?:CUDA|ROCm|MUSA|SYCL|CANN) error\"?$",
    r"^ggml_cuda_compute_forward: \w+ failed",
    r"ggml_print_backtrace|ggml_abort",
    STALLED.pattern,
    SERVER_ERROR.pattern,
    r"^Fatal Python error: Aborted|(?:^|\d\s+)Aborted|SIGABRT|code:? (?:-6|134)\b|status=6/",
)
# The client's doing, in a server that is otherwise well.
CLIENTS_DOING = any_of(
    r"^KeyboardInterrupt", r"ClientDisconnect|[Cc]lient disconnected|Request is disconnected"
)
REFUSED_REQUEST = re.compile(r'"code": ?4\d\d\b')
WORKED_AROUND = re.compile(r"(?i)\b(?:skip|default|disabl|will (?:use|be)|using\b|instead|optional|may\b)")
NAMES_EXCEPTION = re.compile(r"(?:^|[\s'\"`(])[\w.]*[a-zOS](?:Error|Exception)(?:: |\(['\"])\S")
