"""The reference's description and fingerprint, whether it is a live server, an earlier run or the model."""

from dataclasses import replace

from orchestrator_tools.comparing import fingerprint
from orchestrator_tools.comparing.description import Description, describe, describe_launch
from orchestrator_tools.comparing.fingerprint import Fingerprint, Size
from orchestrator_tools.comparing.model import describing, scoring
from orchestrator_tools.context import Context, Reference
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.measures.gently import look_before_sending
from orchestrator_tools.measures.identity import is_newer_than_its_start
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.package import source_root

NO_REFERENCE = (
    "There is nothing to compare with. Give --against a good server's port, URL or target file, an "
    "earlier run, or `model`. Or run `orchestrator doctor` while this server is well, which records "
    "a baseline."
)
_FINGERPRINT = "fingerprint"


def required(context: Context) -> Reference:
    if context.reference is None:
        raise UserError(NO_REFERENCE)
    return context.reference


def is_the_model(context: Context) -> bool:
    return context.reference is not None and context.reference.model is not None


def description_of_reference(context: Context) -> Description:
    reference = required(context)
    if is_the_model(context):
        return describing.as_the_model(context, describe_launch(Api(context, context.server())))
    if reference.live is None:
        return Description.model_validate(reference.past["description"])
    try:
        return describe(_working_for(context, reference.live))
    except UserError as error:
        if type(error) is not UserError:
            raise
        why = str(error).replace("--port N", "--against PORT")
        raise UserError(f"The reference, {reference.name}, cannot be read. {why}") from None


def fingerprint_of_reference(context: Context, *, afresh: bool) -> Fingerprint:
    """A live one is asked once, however many trials are held against it."""
    reference = required(context)
    if is_the_model(context):
        return scoring.required(context).of_size(context.memory.recall("size", lambda: _size_for(context)))
    if reference.live is None:
        if not reference.past.get(_FINGERPRINT):
            raise ToolError(
                f"The reference, {reference.name}, took no fingerprint. A check-up by this version takes one."
            )
        return Fingerprint.model_validate(reference.past[_FINGERPRINT])
    live = _working_for(context, reference.live)
    if afresh:
        live.memory.values.pop(_FINGERPRINT, None)
    try:
        return live.memory.recall(_FINGERPRINT, lambda: fingerprint_of(live, None))
    except InterruptedStepError:
        raise
    except ToolError as error:
        raise ToolError(f"The reference, {reference.name}, was not scored. {error}") from None


def fingerprint_of(context: Context, size: Size | None) -> Fingerprint:
    return fingerprint.take(_free_to_ask(context), size)


def _size_for(context: Context) -> Size:
    """The model has scored all that there is, so the server's own speed decides."""
    return fingerprint.affordable(_free_to_ask(context), scoring.LEDGERS)


def _free_to_ask(context: Context) -> Api:
    api = Api.of_running_server(context)
    others, gently = look_before_sending(api)
    if not gently:
        traffic.require_allowed(api, others)
    return api


def require_spared(context: Context, touches: list[str]) -> None:
    """Replicas often share an installation. A file that is newer than the reference is not its own."""
    live = context.reference.live if context.reference else None
    paths = [path for path in touches if path.startswith("/")]
    if not (paths and live) or live.site.url or live.host.identity.hostname != context.host.identity.hostname:
        return
    api = Api(live, live.server())
    launch = api.server.launch
    places = filter(None, [source_root(live, launch), launch.absolute(api.serving.model_path)])
    its_own = [f"{info.real_path}/" for info in map(live.host.stat, places) if info]
    for info in filter(None, map(context.host.stat, paths)):
        is_shared = any(
            f"{info.real_path}/".startswith(own) or own.startswith(f"{info.real_path}/") for own in its_own
        )
        if is_shared and (info.kind == "directory" or not is_newer_than_its_start(api.server, [info])):
            raise ToolError(
                f"The reference runs from {info.path} too, and it is never changed. "
                "Give this server a copy of its own, or compare it with an earlier run."
            )


def _working_for(context: Context, live: Context) -> Context:
    def progress(line: str) -> None:
        context.progress(f"the reference: {line}")

    host = live.host.watching(context.stop)
    return replace(live, host=host, stop=context.stop, progress=progress, hide=context.hide)
