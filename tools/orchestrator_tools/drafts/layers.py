"""Which of the target's layers feed an EAGLE3 draft, which should, and what to write to get them."""

from dataclasses import replace

from pydantic import BaseModel, Field

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.drafts import Config, DraftRules, Target
from orchestrator_tools.models import ModelReport


class Choice(BaseModel):
    name: str = Field(description="for a copy of the draft")
    layers: list[int]
    ids: list[int] = Field(description="the value to write, in this engine's numbering")
    config: dict[str, list[int]] = Field(description="for model_copy")
    edit: str = Field(description="in words, with the key and the file")


class Layers(BaseModel):
    """A layer is named by whose input is captured, counting from 0."""

    in_use: list[int]
    trained: list[int] | None = Field(
        description="as told, or as stated under a key that this engine ignores"
    )
    one_off: bool = Field(description="each is one beside the usual layer, as a slip in numbering leaves it")
    are_usual: bool
    evidence: str = Field(description="all this in words")
    to_try: list[Choice] = Field(description="likeliest first")
    remedy: str | None


def examine_layers(
    rules: DraftRules, draft: ModelReport, target: Target, logged: list[int] | None, told: list[int] | None
) -> Layers | None:
    if rules.layers_key is None:
        return None
    ids, usual = rules.stated_ids(draft.config), rules.default_layers(target)
    in_use = logged or (rules.layers(ids, target) if ids else usual)
    trained = told or (None if ids else _stated_for_another_engine(draft.config, target, in_use))
    shifted = [[layer + shift for layer in in_use] for shift in (-1, 1)]
    guesses = [usual, *shifted] if len(in_use) == len(usual) else shifted
    to_try: list[Choice] = []
    for layers in [trained] if trained else guesses:
        is_new = layers != in_use and all(layers != each.layers for each in to_try)
        exist = min(layers) >= 0 and max(layers) <= target.layers
        if is_new and exist and (value := rules.ids(layers, target)):
            choice = Choice(
                name="-".join(["layers", *map(str, layers)]),
                layers=layers,
                ids=value,
                config={rules.layers_key: value},
                edit=f"Set {rules.layers_key} to {value} in {draft.path}/config.json."
                + (f" This engine adds one to each id, and so captures {layers}." if value != layers else ""),
            )
            to_try.append(choice)
    one_off = usual in shifted
    return Layers(
        in_use=in_use,
        trained=trained,
        one_off=one_off,
        evidence=_evidence(in_use, trained, usual, one_off),
        are_usual=in_use == usual,
        to_try=to_try,
        remedy=_remedy(to_try[0], trained) if to_try else None,
    )


def _evidence(in_use: list[int], trained: list[int] | None, usual: list[int], one_off: bool) -> str:
    captured = f"The server captures the inputs of layers {in_use}"
    if trained:
        return f"{captured}, and the draft was trained on {trained}."
    if in_use == usual:
        return f"{captured}, as is usual."
    slip = " Engines number layers one apart, so its ids may be meant for another." if one_off else ""
    return f"{captured}, and most drafts are trained on {usual}.{slip}"


def _remedy(likeliest: Choice, trained: list[int] | None) -> str:
    if trained:
        return likeliest.edit
    layers = ",".join(map(str, likeliest.layers))
    return f"{likeliest.edit} To test that, run this again with --var trained_layers={layers}."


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
    return replace(target, engine_version=None)  # the version is of the engine that runs
