import os
import signal
from contextlib import suppress
from dataclasses import asdict
from threading import Event, Thread
from typing import Annotated

import typer

from orchestrator.session.options import (
    COULD_NOT_FINISH,
    MethodOptions,
    ModelOptions,
    RunOptions,
    TargetOptions,
    grouped,
)
from orchestrator_tools.errors import UserError

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@grouped
def mcp(
    target: TargetOptions,
    options: RunOptions,
    method: MethodOptions,
    planner: ModelOptions,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="A call that takes longer returns a task id.")
    ] = 45,
) -> None:
    """Serve the tools and the ledger to a coding agent, over stdio.

    It is read-only unless --yes is given or the client can ask its user. --model is for sub-tasks.
    """
    if options.yes and options.read_only:
        raise UserError("--yes and --read-only contradict each other. Give one.")
    over = Event()
    _outlive_the_client(over)

    from orchestrator.mcp.calls import AgentCalls
    from orchestrator.mcp.protocol import serve
    from orchestrator.planners.model import settings
    from orchestrator.session import labs
    from orchestrator.session.target import resolve

    where = labs.or_the_lab(resolve(target))
    if where.lab and os.sep not in where.lab:
        labs.scenario(where.lab)  # a wrong name is told now, and not at the first call
    calls = AgentCalls(
        where, options, method, settings.load(asdict(planner)) if planner.model else None, wait
    )
    # On a thread that can be left behind: nothing interrupts its read of stdin.
    Thread(target=serve, args=[calls, over.set], daemon=True).start()
    while not over.wait(0.2):
        pass  # a signal that the kernel hands to another thread would never end one long wait
    raise typer.Exit(0 if calls.close() else COULD_NOT_FINISH)


def _outlive_the_client(over: Event) -> None:
    """Go on in a child with a session of its own, which signals to this process ask to finish.

    Clients kill their server's process group seconds after they leave. Putting a host back takes minutes.
    """
    child = os.fork()

    def finish(number: int, frame: object) -> None:
        if child:
            with suppress(ProcessLookupError):
                os.kill(child, number)
        else:
            Thread(target=over.set).start()  # the interrupted thread may hold the event's lock

    for number in SIGNALS:
        signal.signal(number, finish)
    if child:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(status if status >= 0 else COULD_NOT_FINISH)
    os.setsid()
