"""Which of a server's models is asked. Never one that is not loaded, since loading it can evict another."""

from orchestrator_tools.context import Context
from orchestrator_tools.engines.served import ServedModel
from orchestrator_tools.errors import UserError

MOST_LISTED = 20


class NoModelError(UserError):
    """None of the server's models may be asked, or it is not known which."""


def choose(context: Context, models: list[ServedModel]) -> ServedModel | None:
    """None for a server with one model for good, of which the user has named none."""
    wanted = context.site.served_model or context.memory.model
    is_plain = len(models) == 1 and not models[0].on_demand
    if not models or (is_plain and not context.site.served_model):
        return None
    model = _named(wanted, models) if wanted else _the_loaded_one(context, models)
    context.memory.model = model.name
    return model


def require_loaded(name: str, models: list[ServedModel]) -> None:
    """Ollama takes a name in any case."""
    for model in models:
        names = [each.casefold() for each in (model.name, *model.other_names)]
        if model.is_loaded is False and name.casefold() in names and not _is_loaded(name, models):
            raise NoModelError(
                f"The model {model.name} is not loaded, and asking it could evict another. "
                f"Load it with a request of your own, and try again. {_loaded_in_words(models)}"
            )


def _is_loaded(name: str, models: list[ServedModel]) -> bool:
    return any(model.is_loaded and model.answers_to(name) for model in models)


def _named(name: str, models: list[ServedModel]) -> ServedModel:
    require_loaded(name, models)
    if model := next((each for each in models if each.answers_to(name)), None):
        return model
    raise NoModelError(f"The server has no model {name!r}. Give --served-model one of: {_listed(models)}.")


def _the_loaded_one(context: Context, models: list[ServedModel]) -> ServedModel:
    candidates = [model for model in models if model.is_loaded is not False]
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise NoModelError(
            "None of the server's models is loaded, and orchestrator loads none. "
            f"Load one with a request of your own, and try again. It offers {_listed(models)}."
        )
    how = (
        "--served-model NAME"
        if context.role == "subject"
        else "`served_model` in the reference's target file"
    )
    if all(model.is_loaded for model in candidates):
        raise NoModelError(f"Several models are loaded: {_listed(candidates)}. Pick one with {how}.")
    raise NoModelError(
        f"The server offers several models, and does not say which are loaded: {_listed(candidates)}. "
        f"Asking one may load it and evict another, so pick one with {how}."
    )


def _loaded_in_words(models: list[ServedModel]) -> str:
    return f"Loaded now: {_listed([model for model in models if model.is_loaded]) or 'none'}."


def _listed(models: list[ServedModel]) -> str:
    names = ", ".join(model.name for model in models[:MOST_LISTED])
    return f"{names} and {len(models) - MOST_LISTED} more" if len(models) > MOST_LISTED else names
