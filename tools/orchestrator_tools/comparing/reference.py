"""The reference's description and fingerprint, whether it is a live server or an earlier run."""

from dataclasses import replace

from orchestrator_tools.comparing import fingerprint
from orchestrator_tools.comparing.description import Description, describe
from orchestrator_tools.comparing.fingerprint import Fingerprint, Size
from orchestrator_tools.context import Context, Reference
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.measures.gently import look_before_sending
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api

NO_REFERENCE = (
    "There is nothing to compare with. Give --against a good server's port, URL or target file, or an "
    "earlier run. Or run `orchestrator doctor` while this server is well, which records a baseline."
)
_FINGERPRINT = "fingerprint"


def required(context: Context) -> Reference:
    if context.reference is None:
        raise UserError(NO_REFERENCE)
    return context.reference


def description_of_reference(context: Context) -> Description:
    reference = required(context)
    if reference.live is None:
        return Description.model_validate(reference.past["description"])
    try:
        return describe(_working_for(context, reference.live))
    except UserError as error:
        if type(error) is not UserError:
            raise
        raise UserError(f"The reference, {reference.name}, cannot be read. {error}") from None


def fingerprint_of_reference(context: Context, *, afresh: bool) -> Fingerprint:
    """A live one is asked once, however many trials are held against it."""
    reference = required(context)
    if reference.live is None:
        if not reference.past.get(_FINGERPRINT):
            raise ToolError(f"The reference, {reference.name}, took no fingerprint.")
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
    api = Api.of_running_server(context)
    others, gently = look_before_sending(api)
    if not gently:
        traffic.require_allowed(api, others)
    return fingerprint.take(api, size)


def _working_for(context: Context, live: Context) -> Context:
    def progress(line: str) -> None:
        context.progress(f"the reference: {line}")

    host = live.host.watching(context.stop)
    return replace(live, host=host, stop=context.stop, progress=progress, hide=context.hide)
