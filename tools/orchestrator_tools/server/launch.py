"""Reads a launch from its files or from a typed line, runs commands as it would, and remembers it."""

import json
import posixpath
import re
from contextlib import suppress

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from orchestrator_tools.context import Context
from orchestrator_tools.engines import hub
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.host.values import Completed
from orchestrator_tools.shell.secrecy import secrets_among
from orchestrator_tools.shell.typed_line import TypedLine
from orchestrator_tools.values.launch import Launch, engine_of

_AS_USER = (
    "import os, pwd, sys; u = pwd.getpwuid(int(sys.argv[1])); os.initgroups(u.pw_name, u.pw_gid); "
    "os.setgid(u.pw_gid); os.setuid(u.pw_uid); os.execvp(sys.argv[2], sys.argv[2:])"
)


def completed(context: Context, launch: Launch) -> Launch:
    """With its config file read, its port worked out, and its secrets made known to the redactor."""
    flag = launch.adapter.config_flag
    if flag and (path := launch.requested().get(flag)):
        try:
            text = launch.files(context.host).read(posixpath.join(launch.cwd or "", str(path)))
            config = json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
            launch = launch.model_copy(update={"config": config if isinstance(config, dict) else {}})
        except (ToolError, YAMLError):
            pass  # its settings stay unknown
    hide_secrets(context, launch)
    if launch.port_depends_on_build and launch.default_port is None:
        launch = launch.model_copy(update={"default_port": _likely_default_port(context, launch)})
    published = launch.place.ports if launch.place else {}
    return launch.model_copy(update={"port": published.get(launch.own_port, launch.own_port)})


def with_port_of_its_build(context: Context, launch: Launch) -> Launch:
    """For a launch that we may start, and that names no port."""
    if not launch.port_depends_on_build:
        return launch
    return launch.model_copy(update={"default_port": _port_in_help(context, launch) or launch.default_port})


def _likely_default_port(context: Context, launch: Launch) -> int | None:
    """Until its socket is seen. A container's never is, since that lies in another network."""
    can_be_asked = launch.place and (launch.place.is_up or not launch.in_container)
    if can_be_asked and (port := _port_in_help(context, launch)):
        return port
    hints = [*(launch.place.ports if launch.place else ()), context.memory.port, context.site.port]
    return next((port for port in hints if port in launch.adapter.default_ports), None)


def _port_in_help(context: Context, launch: Launch) -> int | None:
    def ask() -> int | None:
        try:
            done = run_like(context, launch, [*launch.entry, launch.adapter.help_flag], timeout_s=30)
        except InterruptedStepError:
            raise
        except ToolError:  # the program is gone, which is for a start to report
            return None
        return launch.adapter.port_in_help(done.stdout)

    return context.memory.recall(("default port", launch.place and launch.place.is_up, *launch.entry), ask)


def hide_secrets(context: Context, launch: Launch) -> None:
    flags = launch.requested()
    hide_variables(context, launch.env or {})
    # The command line may overrule a key in the config file, which is a secret all the same.
    for secret in secrets_among(flags) + secrets_among(launch.config) + keys_in_file(context, launch):
        context.hide(secret)


def hide_variables(context: Context, env: dict[str, str]) -> None:
    """With the hub token that is kept in a file which these variables lead to."""
    token_file = env.get("HF_TOKEN_PATH") or f"{hub.home(env)}/token"
    passwords = [
        found for value in env.values() for found in re.findall(r"://[^\s/:@]{0,100}:([^\s/]{1,200})@", value)
    ]
    for secret in secrets_among(env) + passwords + _words(context, token_file):
        context.hide(secret)


def keys_in_file(context: Context, launch: Launch) -> list[str]:
    return _words(context, launch.key_file, launch) if launch.key_file else []


def _words(context: Context, path: str, launch: Launch | None = None) -> list[str]:
    files, place = (launch.files(context.host), launch.place) if launch else (context.host, None)

    def read() -> list[str]:
        try:
            lines = files.read(path, 0, 1 << 16).decode("utf-8-sig", errors="replace").splitlines()
        except InterruptedStepError:
            raise
        except ToolError:
            return []
        return [line.strip() for line in lines if line.strip() and not line.startswith("#")]

    return context.memory.recall(("words", path, place and place.is_up), read)


def login_env(context: Context) -> dict[str, str]:
    agent = context.host.process_detail(context.host.identity.pid)
    return (agent.env if agent else None) or {}


def from_typed_line(context: Context, typed: TypedLine) -> Launch:
    """With the variables of the login, as if it were typed there."""
    site, home = context.site, context.host.identity.home
    if (engine := engine_of(typed.argv)) is None:
        raise UserError(
            "The launch command does not start SGLang, vLLM or llama-server itself, and is no script that "
            "shows how. Give the server's own command, or the script's path on the host (see --cwd)."
        )
    env = login_env(context) | typed.env
    launch = Launch(engine=engine, argv=typed.argv, env=env, cwd=typed.cwd or site.cwd or home)
    if log := site.log or typed.log:
        launch.logs = [log if log.startswith(("/", "~")) else f"{launch.cwd}/{log}"]
    return completed(context, with_port_of_its_build(context, launch))


def as_user(context: Context, uid: int) -> list[str]:
    """The words with which root runs a command as that user, with their groups."""
    return [context.host.identity.python, "-I", "-c", _AS_USER, str(uid)]


def run_like(context: Context, launch: Launch, argv: list[str], timeout_s: float = 120) -> Completed:
    """Run a command as the server's user, in its folder and environment."""
    if launch.place and launch.place.enter:
        return context.host.run([*launch.place.enter, *argv], timeout_s=timeout_s)
    identity = context.host.identity
    if identity.uid == 0 and launch.uid:
        argv = [*as_user(context, launch.uid), *argv]
    env = {**(launch.env or {}), "PYTHONDONTWRITEBYTECODE": "1"} if launch.env else None
    return context.host.run(argv, cwd=launch.cwd, env=env, timeout_s=timeout_s)


def interpreter(context: Context, launch: Launch) -> tuple[list[str], str] | None:
    """The server's Python with its options, and the folder that comes first among its imports."""
    entry = launch.entry
    if "python" in posixpath.basename(entry[0]):
        if "-m" in entry:
            return entry[: entry.index("-m")], ""
        return entry[:-2], posixpath.dirname(entry[-2])  # a console script, and then `serve`
    script = 'path=$(command -v "$0") && echo "$path" && head -n 1 "$path"'
    path, _, line = run_like(context, launch, ["/bin/sh", "-c", script, entry[0]]).stdout.partition("\n")
    return (line[2:].split(), posixpath.dirname(path)) if line.startswith("#!") and "python" in line else None


def remember(context: Context, launch: Launch) -> None:
    """Keep a working launch on the host, for the day when the server no longer starts."""
    is_on_the_host = launch.place is None or launch.place.is_on_the_host
    if launch.env is not None and is_on_the_host and context.role != "copy":
        with suppress(ToolError):  # a full disk is no reason to fail the measurement or the start
            context.outer_host.save(f"{_remembered(context)}/{launch.port}.json", dump(launch))


def remembered(context: Context) -> Launch | None:
    if context.outer_host.stat(_remembered(context)) is None:
        return None
    found, _ = context.outer_host.walk(_remembered(context), f"{context.site.port or '*'}.json")
    if len(found) != 1:
        return None
    return completed(context, Launch.model_validate(json.loads(context.outer_host.read(found[0].path))))


def dump(launch: Launch) -> bytes:
    return json.dumps(launch.model_dump()).encode()  # pydantic's own JSON refuses bytes that are not UTF-8


def _remembered(context: Context) -> str:
    return f"{context.outer_host.identity.state_dir}/launches"
