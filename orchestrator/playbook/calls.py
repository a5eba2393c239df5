"""Fills the templates in a call to a tool."""

from contextlib import suppress

from orchestrator.playbook.expressions import Scope, UnknownError, as_text, evaluate, render, split, truth
from orchestrator.transcript.actions import Call, Fact


def fill(call: Call, names: Scope) -> Call:
    """A call with its templates filled. In a shell argument every value stays one literal word."""
    from orchestrator_tools import registry  # late, because a replay reads this module and needs no tool
    from orchestrator_tools.shell import quoting

    args = {}
    for name, template in call.args.items():
        if isinstance(template, str) and name in registry.shell_arguments(call.tool):
            parts, holes = split(template)
            values = [as_text(evaluate(hole, names)) for hole in holes]
            # The user's own check is a whole command, and is shown for approval before it runs.
            is_own_check = (
                call.tool == "command_check" and parts == ["", ""] and holes[0].strip().isidentifier()
            )
            args[name] = values[0] if is_own_check else quoting.fill(parts, values)
        elif (value := render(template, names)) is not None:
            args[name] = value
    return Call(tool=call.tool, args=args)


def ready_calls(facts: dict[str, Fact], names: Scope) -> dict[str, Call]:
    """For those of these facts that apply, and whose arguments are known."""
    ready = {}
    for name, fact in facts.items():
        if truth(fact.when or "true", names):
            with suppress(UnknownError):
                ready[name] = fill(fact, names)
    return ready
