"""Which of the target's layers feed an EAGLE3 draft, which should, and what to write to get them."""

from pydantic import BaseModel, Field

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.drafts import Config, DraftRules, Target
from orchestrator_tools.models import ModelReport


class Choice(BaseModel):
    layers: list[int]
    ids: list[int] = Field(description="the value to write, in this engine's numbering")
    edit: str = Field(description="in words, with the key and the file")


class Layers(BaseModel):
    """A layer is named by whose input is captured, counting from 0."""

    key: str = Field(description="where in config.json this engine reads the ids")
    in_use: list[int]
    trained: list[int] | None = Field(
        description="as told, or as stated under a key that this engine ignores"
    )
    look_copied: bool = Field(description="the ids would be the usual layers in another engine's numbering")
    are_usual: bool
    evidence: str = Field(description="all this in words")
    to_try: list[Choice] = Field(description="likeliest first")


def examine_layers(
    rules: DraftRules, draft: ModelReport, target: Target, logged: list[int] | None, told: list[int] | None
) -> Layers | None:
    if rules.layers_key is None:
        return None
    ids, usual = rules.stated_ids(draft.config), target.default_layers
    in_use = logged or (rules.layers(ids, target) if ids else usual)
    trained = told or (None if ids else _stated_for_another_engine(draft.config, target, in_use))
    shifted = [[layer + shift for layer in in_use] for shift in (-1, 1)]
    guesses = [usual, *shifted] if len(in_use) == len(usual) else shifted
    to_try: list[Choice] = []
    for layers in [trained] if trained else guesses:
        is_new = layers != in_use and all(layers != choice.layers for choice in to_try)
        exist = min(layers) >= 0 and max(layers) <= target.layers
        if is_new and exist and (value := rules.ids(layers, target)):
            edit = f"Set {rules.layers_key} to {value} in {draft.path}/config.json."
            to_try.append(Choice(layers=layers, ids=value, edit=edit))
    look_copied = ids is not None and in_use != usual and usual in _readings(ids, target)
    return Layers(
        key=rules.layers_key,
        in_use=in_use,
        trained=trained,
        look_copied=look_copied,
        evidence=_evidence(in_use, trained, usual, look_copied),
        are_usual=in_use == usual,
        to_try=to_try,
    )


def _evidence(in_use: list[int], trained: list[int] | None, usual: list[int], look_copied: bool) -> str:
    captured = f"The server captures the inputs of layers {in_use}"
    if trained:
        return f"{captured}, and the draft was trained on {trained}."
    if look_copied:
        return (
            f"{captured}, and most drafts are trained on {usual}. The ids in its config look copied from "
            "another engine, which numbers layers one apart."
        )
    return (
        f"{captured}, as is usual."
        if in_use == usual
        else f"{captured}, and most drafts are trained on {usual}."
    )


def _readings(ids: list[int], target: Target) -> list[list[int]]:
    """What each engine would make of these ids."""
    return [engine.drafts.layers(ids, _for_any_engine(target)) for engine in ENGINES.values()]


def _stated_for_another_engine(draft: Config, target: Target, in_use: list[int]) -> list[int] | None:
    for engine in ENGINES.values():
        ids = engine.drafts.stated_ids(draft)
        # Ids that are the layers in use in either numbering prove nothing.
        if ids and in_use not in _readings(ids, target):
            return engine.drafts.layers(ids, _for_any_engine(target))
    return None


def _for_any_engine(target: Target) -> Target:
    return Target(target.model_class, target.layers)  # the version is of the engine that runs
