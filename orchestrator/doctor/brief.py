"""What a check-up is given: the user's wishes, the baselines, and every playbook."""

from functools import cache
from typing import Any

from pydantic import BaseModel

from orchestrator.playbook import library, loader
from orchestrator.playbook.schema import InACheckup, Playbook
from orchestrator_tools.errors import UserError

EARLIER = "earlier"


class Brief(BaseModel):
    """Stored as the run's variables, so that a replay needs none of the team's files."""

    playbooks: dict[str, str] = {}  # the flat text of each of the team's, by name
    unreadable: dict[str, str] = {}  # playbooks that have a mistake, with the error
    vars: dict[str, dict[str, Any]] = {}  # each playbook's
    typed_vars: dict[str, dict[str, str]] = {}  # as the user gave them
    teams_own: dict[str, list[str]] = {}  # the hypotheses that each of the team's playbooks adds
    target_flags: str = ""  # how a further command names this server
    earlier: dict[str, Any] | None = None  # the baselines
    accept_speed: bool = False
    accept_quality: bool = False
    fix: bool = False

    def text_of(self, name: str) -> str | None:
        """A shipped name always means the shipped playbook."""
        return _shipped()[name].text if name in _shipped() else self.playbooks.get(name)

    def every_playbook(self) -> dict[str, Playbook]:
        ours = {name: checked.playbook for name, checked in _shipped().items()}
        theirs = {name: _the_teams(text) for name, text in self.playbooks.items() if name not in ours}
        return ours | theirs


@cache
def doctors_own(name: str) -> Playbook:
    return loader.parse((library.DOCTORS / f"{name}.yaml").read_text(encoding="utf-8"))


@cache
def _shipped() -> dict[str, loader.Checked]:
    return {name: loader.check(str(path), with_examples=False) for name, path in library.shipped().items()}


@cache
def _the_teams(text: str) -> Playbook:
    """A copy of a shipped hypothesis counts as the original does, unless it says otherwise."""
    shipped = [each for checked in _shipped().values() for each in checked.playbook.hypotheses]
    originals = {each.id: each.doctor for each in shipped if each.doctor != InACheckup()}
    playbook = loader.parse(text).model_copy(deep=True)
    for hypothesis in playbook.hypotheses:
        if "doctor" not in hypothesis.model_fields_set:
            hypothesis.doctor = originals.get(hypothesis.id, hypothesis.doctor)
    return playbook


def with_playbooks(brief: Brief, typed_vars: dict[str, dict[str, str]]) -> Brief:
    """`typed_vars` are the user's, by playbook."""
    for name, path in library.available().items():
        try:
            checked = _shipped().get(name) or loader.check(str(path), with_examples=False)
        except UserError as error:
            brief.unreadable[name] = str(error)
            continue
        brief.typed_vars[name] = typed_vars.get(name, {})
        brief.vars[name] = loader.bind(checked.playbook, brief.typed_vars[name])
        if EARLIER in brief.vars[name]:
            brief.vars[name][EARLIER] = brief.earlier
        if name not in _shipped():
            brief.playbooks[name], brief.teams_own[name] = checked.text, sorted(checked.own)
    return brief
