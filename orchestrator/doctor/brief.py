"""Reads every playbook into a check-up's brief."""

from typing import Any

from orchestrator.doctor.seen import Brief
from orchestrator.playbook import library, loader
from orchestrator_tools.errors import UserError

EARLIER = "earlier"


def with_playbooks(brief: Brief, typed_vars: dict[str, dict[str, str]]) -> Brief:
    """`typed_vars` are the user's, by playbook."""
    for name, path in library.available().items():
        try:
            checked = loader.check(str(path), with_examples=False)
        except UserError as error:
            brief.unreadable[name] = str(error)
            continue
        brief.playbooks[name], brief.typed_vars[name] = checked.text, typed_vars.get(name, {})
        variables: dict[str, Any] = loader.bind(checked.playbook, brief.typed_vars[name])
        brief.vars[name] = variables | ({EARLIER: brief.earlier} if EARLIER in variables else {})
        if name not in library.shipped():
            brief.teams_own[name] = sorted(checked.own)
    return brief
