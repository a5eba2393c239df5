"""Who else has a hold on the server, and so whether we may restart it ourselves."""

import re

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.server.adopt import Server, shares_namespace

SUPERVISORS = ("supervisord", "runsv", "s6-supervise", "monit", "circusd", "PM2")
SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
WRAPPERS = (
    *SHELLS,
    "env",
    "sudo",
    "su",
    "runuser",
    "nohup",
    "timeout",
    "uv",
    "conda",
    "micromamba",
    "numactl",
)
LOGIN_SERVICES = re.compile(r"(sshd?|crond?|user|getty|rc-local|cloud-\w+|tailscaled|jupyter\S*)[@.-]")
IDLE_INITS = ("systemd", "init", "sleep", "tail")
GIVE_COMMANDS = "Give `start`, `stop` and `logs` commands in a target file (--target FILE)."


def obstacle(context: Context, server: Server) -> str | None:
    """Why this server cannot be restarted, with the next step; None if it can."""
    process, identity = server.process, context.host.identity
    if process is None or context.site.start:
        return None
    if identity.uid not in (0, process.uid):
        return (
            f"The server belongs to {process.user}, and we are {identity.user}. "
            f"Log in as them, or add --exec-prefix 'sudo -n -u {process.user}'."
        )
    if keeper := supervisor(context, server):
        return f"The server is kept by {keeper}, so it is never stopped behind its back. {GIVE_COMMANDS}"
    if server.launch.env is None or server.launch.cwd is None:
        return (
            f"The server's environment cannot be read, so it could not be started as it was. {GIVE_COMMANDS}"
        )
    return None


def supervisor(context: Context, server: Server) -> str | None:
    if server.process is None:
        return None
    process = server.process
    return context.memory.recall(
        ("supervisor", process.pid, process.started), lambda: _find(context, server, process)
    )


def _find(context: Context, server: Server, process: Process) -> str | None:
    ancestors = server.census.ancestors(process)
    for ancestor in ancestors:
        if name := next((n for n in SUPERVISORS if n in " ".join([ancestor.name, *ancestor.argv[:2]])), None):
            return name
        if not _is_wrapper(ancestor):
            break
        if _loops(context, ancestor):
            return f"a loop in process {ancestor.pid}"
    first = server.census.processes.get(1)
    waited_on = all(map(_is_wrapper, ancestors[:-1])) and ancestors[-1:] == [first]
    if process.pid == 1 or (
        first and waited_on and first.session == process.session and first.name not in IDLE_INITS
    ):
        return "its container, whose first process it is or was started by"
    unit = re.search(r"([^/\n]+\.service)$", server.detail.cgroup if server.detail else "", re.MULTILINE)
    if unit and not LOGIN_SERVICES.match(unit[1]):
        ours = context.host.process_detail(context.host.identity.pid)
        if ours is None or unit[1] not in ours.cgroup:
            return f"systemd ({unit[1]})"
    if shares_namespace(context, process.pid, "mnt") is False and not shares_namespace(
        context, process.pid, "pid"
    ):
        return "a container (add --exec-prefix to reach inside it)"
    return None


def _is_wrapper(process: Process) -> bool:
    return process.name in WRAPPERS or (bool(process.argv) and process.argv[0].split("/")[-1] in SHELLS)


def _loops(context: Context, shell: Process) -> bool:
    """Whether a wrapper script would start the server again as soon as it exits."""
    script = " ".join(shell.argv)
    if (path := next((w for w in shell.argv[1:2] if not w.startswith("-")), None)) and shell.name not in (
        "sudo",
        "su",
    ):
        try:
            script = context.host.read(
                path if path[0] == "/" else f"/proc/{shell.pid}/cwd/{path}", 0, 65536
            ).decode(errors="replace")
        except ToolError:
            return False
    return (
        re.search(r"\bwhile\s+(true\b|:|\[ 1 \]|sleep\b)|\buntil\s[^\n;]*(sglang|vllm|llama)", script)
        is not None
    )


def warnings(context: Context, server: Server, log: str) -> list[str]:
    """What a restart by us changes beside the flags."""
    if server.detail is None or context.site.start:
        return []
    output = server.detail.stdout or ""
    if output.startswith(("/dev/pts/", "/dev/tty")):
        where = "tmux pane" if "TMUX" in (server.launch.env or {}) else "terminal"
        return [f"The restart takes the server out of its {where}. It will run detached and log to {log}."]
    if output.startswith(("pipe:", "socket:")):
        return [f"The restart takes the server out of its pipe. It will run detached and log to {log}."]
    return []
