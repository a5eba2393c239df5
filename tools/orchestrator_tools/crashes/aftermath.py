"""Why a server died or failed requests, from what it left behind. It sends no request."""

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.crashes.kernel import Ending, read_kernel_log
from orchestrator_tools.diagnostics import gpu
from orchestrator_tools.diagnostics.machine import named
from orchestrator_tools.logs import LogError, LogWarning, last_line, read_text
from orchestrator_tools.measures.last_words import LastWords, last_words
from orchestrator_tools.server.logs import log_path, read_log
from orchestrator_tools.values.server import Server


class Aftermath(BaseModel):
    engine: str
    port: int
    running: bool = Field(description="its process is there")
    frozen: list[str] | None = Field(description="its processes that a signal has stopped; null if unseen")
    error: LogError | None = Field(description="of the latest start; never one that a dead server outlived")
    died_with_error: bool = Field(description="the log shows the process ending with that error")
    earlier_error: LogError | None = Field(description="what ended the process before this one")
    survived: list[LogError] = Field(description="errors after which it went on")
    warnings: list[LogWarning] | None = Field(
        description="the latest start's, less those that healthy servers print; null with no log"
    )
    was_up: bool | None = Field(description="the latest start got as far as serving; null with no log")
    shut_down: bool | None = Field(description="its log shows an orderly stop")
    in_flight: int | None = Field(description="requests running at the end, by its log")
    last_line: str | None
    kernel: list[str] | None = Field(description="OOM kills, GPU faults and segfaults; null if unseen")
    oom_kill: str | None = Field(description="one of those, if it is tied to this server's end")
    gpu_fault: str | None = Field(description="the same, for a fault in the hardware")
    hostname: SkipJsonSchema[str]  # these two are for a bug report
    gpus: SkipJsonSchema[list[dict[str, str | None]]]


@probe()
def crash_diagnose(context: Context, args: Args) -> Aftermath:
    """Read the log and the kernel's messages for why the server died or failed requests."""
    return aftermath(context, context.server())


def aftermath(context: Context, server: Server) -> Aftermath:
    log = read_log(context, server)
    has_log = bool(log and log.strip())
    reading = read_text(log or "", asked={**(server.launch.env or {}), **server.launch.requested()})
    is_a_file = not (server.log or context.site.logs)
    written = context.host.stat(log_path(context, server.launch)) if is_a_file else None
    age_s = context.host.now() - written.modified if written else None
    latest = server.launch.adapter.latest_start(log or "")
    words = LastWords(reading.error) if server.process else last_words(log or "", reading.error)
    outlived = [error for error in words.outlived if error not in reading.survived]
    ending = Ending(server.launch.engine, latest, words.error, reading.shut_down, age_s)
    is_unseen = server.process is not None and not server.tree  # as in a pod
    kernel = read_kernel_log(context, ending)
    return Aftermath(
        engine=server.launch.engine,
        port=server.launch.port,
        running=server.process is not None,
        frozen=None if is_unseen else [named(process) for process in server.tree if process.stopped],
        error=words.error,
        died_with_error=words.ended_it,
        earlier_error=reading.earlier_error,
        survived=sorted([*reading.survived, *outlived], key=lambda error: error.number or 0),
        warnings=reading.warnings if has_log else None,
        was_up=reading.was_up if has_log else None,
        shut_down=reading.shut_down if has_log else None,
        in_flight=words.in_flight if words.outlived else reading.in_flight,
        last_line=last_line(log),
        kernel=kernel.lines,
        oom_kill=kernel.oom_kill,
        gpu_fault=kernel.gpu_fault,
        hostname=context.host.identity.hostname,
        gpus=[{"name": card.name, "driver": card.driver} for card in gpu.sample(context)],
    )
