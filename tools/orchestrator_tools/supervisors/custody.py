"""Who else has a hold on the server, and so whether we may restart it ourselves."""

import posixpath
import re

from orchestrator_tools.context import Context
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.processes import shares_namespace
from orchestrator_tools.shell.structure import RUNNERS, SHELLS, script_among
from orchestrator_tools.supervisors.parent_scripts import respawns
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Census, Server

SUPERVISOR = re.compile(r"(?:^|[/ ])(supervisord|runsv|s6-supervise|monit|circusd|PM2)(?: |$)")
WRAPPERS = (*SHELLS, *RUNNERS)
# Parents that do not care what becomes of a child. Any other may own its server, as Ollama does.
_INDIFFERENT = re.compile(r"(?i)(tmux|screen|sshd|login|crond?|atd|systemd|init|fish|t?csh)\b")
LOGIN_SERVICES = re.compile(
    r"(sshd?|crond?|user|(serial-)?getty|rc-local|cloud-(init|config|final)|tailscaled|jupyter[\w-]*)[@.]"
)
IDLE_INITS = ("systemd", "init", "sleep", "tail")
GIVE_COMMANDS = "Give `start`, `stop` and `logs` commands in a target file (--target FILE)."


def obstacle(context: Context, server: Server) -> str | None:
    """Why this server cannot be restarted, with the next step; None if it can."""
    process, identity = server.process, context.host.identity
    if why := spans_nodes(server.launch):
        return why
    if process is None:
        return None
    if job := _slurm_job(server):
        return (
            f"The server runs in Slurm job {job}, and stopping it would end the allocation. "
            "Change the job's script, and submit it again."
        )
    if identity.uid not in (0, process.uid):
        return (
            f"The server belongs to {process.user}, and we are {identity.user}. "
            f"Log in as them, or add --exec-prefix 'sudo -n -u {process.user}'."
        )
    if owner := supervisor(context, server):
        return f"The server is kept by {owner}, so it is never stopped behind its back. {GIVE_COMMANDS}"
    if parent := _unknown_parent(context, server, process):
        return (
            f"The server was started by process {parent.pid} ({' '.join(parent.argv)[:80]}), which still "
            "runs and may own it, as Ollama and llama-swap do. So it is not stopped behind that program's "
            "back. Change its settings there, or give `start`, `stop` and `logs` commands in a target file."
        )
    if server.launch.env is None or server.launch.cwd is None:
        return (
            f"The server's environment cannot be read, so it could not be started as it was. {GIVE_COMMANDS}"
        )
    return None


def remember_launch(context: Context, server: Server) -> None:
    """Not that of another program's child, which we would one day start by hand beside that program."""
    is_by_hand = not (context.site.start or server.launch.place)
    if is_by_hand and server.process and _unknown_parent(context, server, server.process):
        return
    launches.remember(context, server.launch)


def spans_nodes(launch: Launch) -> str | None:
    in_a_group = (launch.env or {}).get("LWS_GROUP_SIZE", "1") != "1"
    if in_a_group or launch.adapter.spans_nodes(launch.requested()):
        return (
            "The server spans several nodes, and one of them cannot be restarted alone. So it is only read."
        )
    return None


def _slurm_job(server: Server) -> str | None:
    assert server.process is not None
    env, cgroup = server.launch.env or {}, server.detail.cgroup if server.detail else ""
    in_cgroup = re.search(r"slurm.*/job_(\w+)", cgroup)
    job = env.get("SLURM_JOB_ID") or env.get("SLURM_JOBID") or (in_cgroup and in_cgroup[1])
    steps = [each for each in server.census.ancestors(server.process) if each.name.startswith("slurmstepd")]
    return job or (f"step {steps[0].pid}" if steps else None)


def supervisor(context: Context, server: Server) -> str | None:
    if server.process is None:
        return None
    process = server.process
    return context.memory.recall(
        ("supervisor", process.pid, process.started), lambda: _find(context, server, process)
    )


def _find(context: Context, server: Server, process: Process) -> str | None:
    ours, is_users_own = _our_ancestors(context, server.census), False
    for ancestor in server.census.ancestors(process):
        if named := SUPERVISOR.search(" ".join([ancestor.name, *ancestor.argv[:2]])):
            return named[1]
        if ancestor.session != process.session and not _is_wrapper(ancestor):
            break  # sshd or tmux: what keeps them does not keep the server
        # A loop around the job that runs both us and the server waits for that job, not for the server.
        is_users_own |= ancestor in ours and not _is_wrapper(ancestor)
        if not is_users_own and is_shell(ancestor) and respawns(script_of(context, ancestor) or ""):
            return f"a loop in process {ancestor.pid}"
    if _holds_up_container(server.census, process):
        return "its container, whose first process it is or was started by"
    if unit := unit_of(context, server):
        return f"systemd ({unit})"
    if all(shares_namespace(context, process.pid, kind) is False for kind in ("mnt", "pid")):
        return "a container (add --exec-prefix to reach inside it, or --kube for a pod)"
    return None


def _unknown_parent(context: Context, server: Server, process: Process) -> Process | None:
    """The first one, unless it also runs us: then it is the user's own notebook, job or agent."""
    ours = _our_ancestors(context, server.census)
    for parent in server.census.ancestors(process):
        if parent.pid == 1 or parent in ours or _INDIFFERENT.match(parent.name):
            return None
        if not _is_wrapper(parent):
            return parent
        if is_shell(parent) and script_among(parent.argv) is None:
            # A prompt gives each job a group of its own. In the same group is a job that goes on, as a loop.
            return parent if parent.group == process.group != parent.session else None
    return None


def _our_ancestors(context: Context, census: Census) -> list[Process]:
    agent = census.processes.get(context.host.identity.pid)
    return census.ancestors(agent) if agent else []


def unit_of(context: Context, server: Server) -> str | None:
    """The systemd service that the server runs in, unless that is only where somebody logged in."""
    unit = re.search(r"([^/\n]+\.service)$", server.detail.cgroup if server.detail else "", re.MULTILINE)
    if unit is None or LOGIN_SERVICES.match(unit[1]):
        return None
    ours = context.host.process_detail(context.host.identity.pid)
    return unit[1] if ours is None or unit[1] not in ours.cgroup else None


def _holds_up_container(census: Census, process: Process) -> bool:
    first, second = census.processes.get(1), census.processes.get(2)
    if first is None or (second and second.name == "kthreadd"):
        return False  # only the machine's own init has the kernel's threads beside it
    ancestors = census.ancestors(process)
    waited_on = all(map(_is_wrapper, ancestors[:-1])) and ancestors[-1:] == [first]
    return process is first or (
        waited_on and first.session == process.session and first.name not in IDLE_INITS
    )


def is_shell(process: Process) -> bool:
    return bool(process.argv) and process.argv[0].split("/")[-1].removeprefix("-") in SHELLS


def _is_wrapper(process: Process) -> bool:
    return process.name in WRAPPERS or is_shell(process)


def open_scripts(shell: Process) -> list[str]:
    """A shell keeps its script open, bash as 255 and dash as 10. After a `cd`, its name leads nowhere."""
    script = script_among(shell.argv)
    reads_a_file = is_shell(shell) and script is not None and not script.is_inline
    return [f"/proc/{shell.pid}/fd/{number}" for number in (255, 10) if reads_a_file]


def script_of(context: Context, shell: Process) -> str | None:
    """The text that a shell runs: empty at a prompt, and None if its file cannot be read."""
    script = script_among(shell.argv)
    if script is None or script.is_inline:
        return script.text if script else ""
    for path in [*open_scripts(shell), posixpath.join(f"/proc/{shell.pid}/cwd", script.text)]:
        try:
            return context.host.read(path, 0, 65536).decode(errors="replace")
        except InterruptedStepError:
            raise
        except ToolError:
            continue
    return None


def warnings(server: Server, log: str) -> list[str]:
    """What a restart by us changes beside the flags."""
    if server.detail is None:
        return []
    output = server.detail.stdout or ""
    if output.startswith(("/dev/pts/", "/dev/tty")):
        where = "tmux pane" if "TMUX" in (server.launch.env or {}) else "terminal"
        return [f"The restart takes the server out of its {where}. It will run detached and log to {log}."]
    if output.startswith(("pipe:", "socket:")):
        return [f"The restart takes the server out of its pipe. It will run detached and log to {log}."]
    return []
