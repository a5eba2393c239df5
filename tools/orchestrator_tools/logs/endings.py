"""How a process's log ends, apart from any error: at a signal from outside, or in the middle of its start."""

import re

from orchestrator_tools.logs import shapes
from orchestrator_tools.logs.in_force import without_what_was_tried
from orchestrator_tools.logs.kinds import SIGNAL_REMEDY
from orchestrator_tools.logs.latest import while_starting
from orchestrator_tools.logs.lines import Line
from orchestrator_tools.logs.shapes import any_of
from orchestrator_tools.logs.values import Cause, LogError, failure_code

LONG_WAIT_S = 5 * 60
MANY_WAITS = 5  # in a log with no times
DAY_S = 24 * 60 * 60

_SIGNAL = any_of(
    shapes.ASKED_TO_STOP.pattern,
    r"shutdown triggered|cleaning up before exit|^KeyboardInterrupt|Shutting down FastAPI",
    r"(?i:(?:received|got|caught) (?:signal:? ?(?:1|2|15)\b|(?:signals?[:. ]+)?SIG(?:TERM|INT|HUP)))",
    r"(?:^|\d\s+)(?:Terminated|Hangup)(?:$|: \d|\s{2})|(?:status=\d+/|signal=)(?:TERM|INT|HUP)\b",
    r"(?i:exit(?:ed with)? ?(?:code|status) *[:=]? *(?:143|130|129|-15)\b)|^Stopping \S.*\.\.\.$",
    r"(?i:failed (?:liveness|startup) probe)|start operation timed out|CANCELLED AT \S+ DUE TO",
)
_FAILED_BY_ITSELF = re.compile(r"exiting due to")  # llama-server cleans up then too
_REQUESTS_LEFT = re.compile(r"Remaining number of requests (\d+)|aborting in-flight requests count=(\d+)")
# Who sent it, where the log says so. Each of these ends a server that nobody meant to stop.
_SENDERS = {
    r"(?i)(?:liveness|startup) probe": (
        "A Kubernetes probe gave up on it, and had it stopped. Give it more time (a startupProbe, or a "
        "higher failureThreshold and timeoutSeconds), and check the probe's port and path."
    ),
    r"start operation timed out": "systemd stopped it before it had started. Raise TimeoutStartSec.",
    r"DUE TO (?:TIME LIMIT|PREEMPTION)": "Slurm ended the job. Ask for more time, and for no preemption.",
    r"SIGHUP|^Hangup|\d\s+Hangup|[/=]HUP\b|signal:? 1\b": (
        "A hangup signal ended it, as when its terminal or SSH session closes. Run it under a supervisor, "
        "tmux or setsid."
    ),
}

# These are printed while nothing moves.
_WAITING = any_of(
    shapes.STALLED.pattern,
    r"(?i:\b(?:still waiting|waiting (?:for|on|to)|retrying|not (?:yet )?ready)\b)",
    r"\b(?:GET|HEAD) /|POST /\S+ .*\b503\b",
)
_GAVE_UP = any_of(shapes.HEADER.pattern, r"(?i:timed out waiting)")
_SAYS_NOTHING = any_of(r"^\W*$|\w+Warning: |warnings\.warn\(|^\[shutdown\]")
_STARTING = any_of(
    shapes.START.pattern, r"Initializing an? .{0,20}engine|Init torch distributed|world_size=\d"
)
_ONE_RANK = re.compile(r"world_size=1\b|\btp_size(?:=|': )1\b")
# By the last step that was logged. A start that stops at one of these is often stuck for good.
_STEPS = {
    r"(?i)\bnccl\b|Init (?:torch distributed|parallel) begin|custom.?all.?reduce|P2P": (
        "The start hangs in NCCL's first exchange between the cards. Try NCCL_P2P_DISABLE=1. If peer-to-peer "
        "is at fault, the lasting cure is to turn off ACS and the IOMMU, or to set iommu=pt. Between nodes, "
        "check NCCL_SOCKET_IFNAME and the firewall. NCCL_DEBUG=INFO shows the transport."
    ),
    r"(?i)placement group|\bray (?:cluster|status)": (
        "The start waits for GPUs that Ray does not have. Compare `ray status` with the parallel sizes."
    ),
    r"(?i)\bJIT\b|\block\b|torch_extensions": (
        "The start is compiling kernels, or waits for a lock that a killed start left. If no compiler is "
        "running, delete the lock or its cache, such as ~/.cache/flashinfer."
    ),
    r"(?i)captur\w+ (?:\w+ )*(?:cuda ?graph|batches)": (
        "The start hangs while it captures CUDA graphs, unless a compiler is still at work. Try without CUDA "
        "graphs. With several cards, try --disable-custom-all-reduce."
    ),
    r"(?i)Using model weights format|\bdownloading\b|Fetching \d+ files|huggingface\.co": (
        "The start waits for a download. Check the network and the proxy, or give a local path."
    ),
}
_ANY_STEP = "Look at its CPU use and stacks while it stands there: `orchestrator run startup_failure`."


def ending_of(process: list[Line]) -> LogError | None:
    """It is `fatal` if it is a fault by itself, which an orderly stop and a start under way are not."""
    if any(_FAILED_BY_ITSELF.search(line.text) for line in process[-3:]):
        return None
    ready_at = max((line.number for line in process if shapes.READY.search(line.text)), default=0)
    signal = next((line for line in process if line.number > ready_at and _is_a_signal(line)), None)
    never_served = len(while_starting(process)) == len(process)
    is_starting = never_served and any(_STARTING.search(line.text) for line in process)
    if not is_starting:
        return _stopped(signal, process, too_early=False) if signal else None
    step, waits = _last_step([line for line in process if signal is None or line.number <= signal.number])
    waited = _how_long(step, waits) if step else None
    if signal and not waited:
        return _stopped(signal, process, too_early=True)
    return without_what_was_tried(_hangs(step, waited, process), process) if step else None


def _is_a_signal(line: Line) -> bool:
    return bool(_SIGNAL.search(line.text.strip()))


def _stopped(signal: Line, process: list[Line], *, too_early: bool) -> LogError:
    signs = "\n".join(line.text.strip() for line in process if _is_a_signal(line))
    sender = next((words for sign, words in _SENDERS.items() if re.search(sign, signs, re.MULTILINE)), None)
    remedy = sender or SIGNAL_REMEDY
    if too_early and not sender:
        remedy += " It came before the server was ready, so allow the start more time."
    counts = [int(left[1] or left[2]) for line in process if (left := _REQUESTS_LEFT.search(line.text))]
    cut_short = bool(counts and counts[-1])
    if cut_short:
        remedy += f" Requests that it had not finished: {counts[-1]}."
    return _at(signal, "stopped-from-outside", remedy, fatal=too_early or cut_short or sender is not None)


def _last_step(lines: list[Line]) -> tuple[Line | None, list[Line]]:
    """The last line that shows progress, and what was logged since."""
    step, waits = None, []
    for line in lines:
        text = line.text.strip()
        if _GAVE_UP.search(text) and step:
            return step, [*waits, line]
        if _WAITING.search(text) or _is_a_signal(line) or (step and text == step.text.strip()):
            waits.append(line)
        elif not _SAYS_NOTHING.search(text):
            step, waits = line, []
    return step, waits


def _how_long(step: Line, waits: list[Line]) -> str | None:
    """None unless the log shows a long wait."""
    times = [time for line in (step, *waits) if (time := line.time_of_day) is not None]
    if len(times) < 2:
        return f"for {len(waits)} lines of waiting" if len(waits) >= MANY_WAITS else None
    seconds = (times[-1] - times[0]) % DAY_S
    # A worker's line may be stamped a little before the one above it.
    return f"for {seconds // 60} minutes" if LONG_WAIT_S <= seconds < DAY_S - LONG_WAIT_S else None


def _hangs(step: Line, waited: str | None, process: list[Line]) -> LogError:
    waits = [line.text for line in process if line.number > step.number and _WAITING.search(line.text)]
    own_words = [text for text in waits[-1:] if not shapes.STALLED.search(text)]
    said = "\n".join([*own_words, step.text])
    remedy = next((words for sign, words in _STEPS.items() if re.search(sign, said)), None)
    if remedy and "NCCL" in remedy and any(_ONE_RANK.search(line.text) for line in process):
        remedy = None
    if waited:
        return _at(step, "start-hangs", f"Nothing moved {waited} after this line. {remedy or _ANY_STEP}")
    unsure = "The log stops here, before the server is ready. What follows holds if that was minutes ago."
    return _at(step, "start-hangs", f"{unsure} {remedy or _ANY_STEP}", fatal=remedy is not None)


def _at(line: Line, cause: Cause, remedy: str, *, fatal: bool = True) -> LogError:
    text = line.text.strip()[:1000]
    failure = failure_code(text)
    return LogError(
        cause=cause,
        line=text,
        remedy=remedy,
        number=line.number,
        rank=line.rank,
        failure=failure,
        fatal=fatal,
    )
