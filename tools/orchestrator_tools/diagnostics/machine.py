"""What the server's processes are given: CPU, variables and packages."""

import json
import re
from functools import partial

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Process, ProcessDetail
from orchestrator_tools.server.launch import run_like
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Census, Server

WATCH_S = 1.0
NOTABLE_CORES = 0.3  # of all other processes together
MOST_RIVALS = 16
_ON = r"(?!(0|false|off|no|)$)"
DEBUGGING = re.compile(
    r"(?i)(CUDA_LAUNCH_BLOCKING|CUDA_ENABLE_COREDUMP\w*|PYTORCH_NO_CUDA_MEMORY_CACHING|TRITON_INTERPRET"
    r"|TORCH(DYNAMO|_COMPILE)_DISABLE|GGML_CUDA_DISABLE_\w+|VLLM_TRACE_FUNCTION|VLLM_COMPUTE_NANS\w*"
    rf"|PYTHON(TRACEMALLOC|DEVMODE)|(SGLANG|SGL|VLLM|GGML|TRITON)_\w*DEBUG\w*)={_ON}"
    r"|NCCL_DEBUG=TRACE|VLLM_LOGGING_LEVEL=DEBUG|TORCH_DISTRIBUTED_DEBUG=DETAIL"
)
SLOW_LINKS = re.compile(rf"(?i)NCCL_(P2P|SHM|IB)_DISABLE={_ON}|NCCL_NET=Socket|NCCL_P2P_LEVEL=LOC")
PACKAGES = r"sgl|vllm|torch|triton|flash|xformers|transformers|tokenizers|nvidia.(nccl|cublas|cudnn)|numpy"
_LIST_PACKAGES = (
    "import importlib.metadata as m, json, re, sys; "
    "found = [(d.metadata['Name'] or '', d.version) for d in m.distributions()]; "
    "print(json.dumps({n.lower(): v for n, v in found[::-1] if re.match(sys.argv[1], n, re.I)}))"
)


class HostReport(BaseModel):
    cores: int | None = Field(description="that the server may use, by affinity and quota")
    host_cores: int | None
    spare_cores: float | None = Field(description="of the server's, after other processes' load")
    threads: int | None = Field(description="in all of the server's processes")
    other_load: list[str]
    core_rivals: list[str] = Field(
        [], description="busy, and pinned to the cores that the server is pinned to"
    )
    debugging: dict[str, None] | None = Field(description="costly variables, as server_restart removes them")
    slow_links: dict[str, None] | None = Field(description="NCCL variables that turn fast links off")
    nccl_missing: list[str] | None = Field(
        description="set at launch, absent in a worker; null if unreadable"
    )
    packages: dict[str, str] | None


@probe()
def host_inspect(context: Context, args: Args) -> HostReport:
    """Report the server's CPU allowance, other load, costly variables and package versions."""
    if context.site.kube:
        raise ToolError("The server runs on a Kubernetes node, whose load cannot be seen through kubectl.")
    server = context.server()
    members = [context.host.identity.pid, *(process.pid for process in server.tree)]
    (used, census), versions, agent, *details = together(
        lambda: cpu_use(context, WATCH_S / 2),
        lambda: packages(context, server.launch),
        *(partial(context.host.process_detail, pid) for pid in members),
    )
    ours = _not_others(context, census, server)
    others = {pid: cores for pid, cores in used.items() if pid not in ours}
    notable = [pid for pid in others if others[pid] >= 0.05 and sum(others.values()) >= NOTABLE_CORES]
    busiest = sorted(notable, key=lambda pid: -others[pid])
    cores = _allowance(server.detail)
    host_cores = max(cores or 0, _allowance(agent) or 0) or None
    spare = min(cores, max(0, host_cores - sum(others.values()))) if cores and host_cores else None
    rivals = _pinned_beside(context, server.detail, agent, busiest[:MOST_RIVALS])
    if spare and rivals and server.detail:
        spare = min(spare, max(0, len(server.detail.cpus) - sum(others[pid] for pid in rivals)))
    loads = {pid: f"{named(census.processes[pid])} uses {others[pid]:.1f} cores" for pid in busiest}
    return HostReport(
        cores=cores,
        host_cores=host_cores,
        spare_cores=None if spare is None else round(spare, 1),
        threads=sum(process.threads for process in server.tree) or None,
        other_load=[loads[pid] for pid in busiest[:3]],
        core_rivals=[loads[pid] for pid in rivals],
        debugging=_matching(server.launch.env, DEBUGGING),
        slow_links=_matching(server.launch.env, SLOW_LINKS),
        nccl_missing=nccl_missing(server.launch.env, [detail.env for detail in details[1:] if detail]),
        packages=versions,
    )


def named(process: Process) -> str:
    """Without its arguments, which may hold someone else's secrets."""
    return f"process {process.pid} ({process.name}, of {process.user})"


def cpu_use(context: Context, watch_s: float = WATCH_S) -> tuple[dict[int, float], Census]:
    """The cores that each process uses, over a moment."""
    began, first = context.host.now(), {p.pid: p.cpu_seconds for p in context.host.processes()}
    context.sleep(watch_s)
    seconds, last = context.host.now() - began, {p.pid: p for p in context.host.processes()}
    used = {pid: max(0, p.cpu_seconds - first.get(pid, 0)) / seconds for pid, p in last.items()}
    return used, Census(last, [])


def packages(context: Context, launch: Launch) -> dict[str, str] | None:
    def ask() -> dict[str, str] | None:
        if "python" not in launch.argv[0].rpartition("/")[2]:
            return None
        done = run_like(context, launch, [launch.argv[0], "-c", _LIST_PACKAGES, PACKAGES], 60)
        listed = [line for line in done.stdout.splitlines() if line.startswith("{")]
        return dict(sorted(json.loads(listed[-1]).items())) if done.code == 0 and listed else None

    return context.memory.recall(("packages", launch.argv[0], (launch.env or {}).get("PYTHONPATH")), ask)


def nccl_missing(launch: dict[str, str] | None, workers: list[dict[str, str] | None]) -> list[str] | None:
    """A retitled worker's environment cannot be read, which never means that a variable is missing."""
    if launch is None:
        return None
    wanted = {name: value for name, value in launch.items() if name.startswith("NCCL_")}
    missing = [n for n, value in wanted.items() if any(env and env.get(n) != value for env in workers)]
    return None if wanted and not missing and None in workers else missing


def _pinned_beside(
    context: Context, server: ProcessDetail | None, agent: ProcessDetail | None, busy: list[int]
) -> list[int]:
    """A process that may run elsewhere is moved there by the kernel, and takes nothing from the server."""
    if not (server and agent and server.cpus and set(server.cpus) < set(agent.cpus)):
        return []
    details = together(*(partial(context.host.process_detail, pid) for pid in busy))
    cpus = {pid: set(detail.cpus) for pid, detail in zip(busy, details, strict=True) if detail}
    return [pid for pid, allowed in cpus.items() if allowed and allowed <= set(server.cpus)]


def _allowance(detail: ProcessDetail | None) -> int | None:
    if detail is None or not detail.cpus:
        return None
    return max(1, int(min(len(detail.cpus), detail.cpu_quota or len(detail.cpus))))


def _not_others(context: Context, census: Census, server: Server) -> set[int]:
    """The server, and we ourselves."""
    agent = census.processes.get(context.host.identity.pid)
    ours = [*census.tree(agent), *census.ancestors(agent)[:1]] if agent else []
    return {process.pid for process in [*server.tree, *ours]}


def _matching(env: dict[str, str] | None, pattern: re.Pattern[str]) -> dict[str, None] | None:
    return None if env is None else {n: None for n, value in env.items() if pattern.match(f"{n}={value}")}
