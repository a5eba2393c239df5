"""What a check-up is given: the user's wishes, the baselines, and every playbook."""

from functools import cache
from typing import Any

from pydantic import BaseModel

from orchestrator.playbook import library, loader
from orchestrator.playbook.calls import fill
from orchestrator.playbook.expressions import paths, split, truth
from orchestrator.playbook.schema import InACheckup, Playbook
from orchestrator.transcript.actions import Call
from orchestrator_tools.errors import UserError

EARLIER = "earlier"
CHECKS = "failing_check"  # the playbook that takes the user's own request or command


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

    @property
    def own_check(self) -> Call | None:
        """The request or the command that the user gave, as its playbook would run it."""
        given = {name: value for name, value in self.vars.get(CHECKS, {}).items() if value is not None}
        symptom = _shipped()[CHECKS].playbook.symptom
        measure = symptom.measure if "check" in given else symptom.otherwise if "request" in given else None
        if measure is None:
            return None
        args = {name: each for name, each in measure.call.args.items() if _is_known(each, given)}
        return fill(Call(tool=measure.tool, args=args), given)

    def every_playbook(self) -> dict[str, Playbook]:
        ours = {name: checked.playbook for name, checked in _shipped().items()}
        theirs = {name: _the_teams(text) for name, text in self.playbooks.items() if name not in ours}
        return ours | theirs


def _is_known(template: str, variables: dict[str, Any]) -> bool:
    return all(path[0] in variables for hole in split(template)[1] for path in paths(hole))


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
    if CHECKS in typed_vars:
        for requirement in _shipped()[CHECKS].playbook.requires:
            if truth(requirement.that, brief.vars[CHECKS]) is False:
                raise UserError(requirement.otherwise)
    return brief
