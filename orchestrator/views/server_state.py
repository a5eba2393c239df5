"""Whether the server is up, in the words that every ending uses."""

from orchestrator.ledger.state import State
from orchestrator_tools.contract import ServerStatus

OPENINGS = {
    "up": "The server is up.",
    "down": "The server is DOWN.",
    "not_answering": "The server is NOT ANSWERING.",
    "unknown": "Whether the server is up is not known.",
}


def server_status(state: State) -> ServerStatus:
    """By the run's last look. A run that was cut short has only its record to go by."""
    if state.subject.looked:
        return state.subject.looked.server
    if state.subject.launch is None:
        detail = "A restart was under way, or had failed."
    elif state.subject.is_down:
        detail = "It was down after our last request."
    else:
        detail = "The run did not look at its end, and no restart was under way."
    return ServerStatus(state="unknown", detail=detail)


def status_words(status: ServerStatus) -> str:
    return f"{OPENINGS[status.state]} {status.detail}".strip()


def server_words(state: State) -> str:
    return status_words(server_status(state))
