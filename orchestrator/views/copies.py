"""The words about copies: their approval, and what a run's report says of them."""

from orchestrator.ledger import facts
from orchestrator.ledger.state import State
from orchestrator_tools.context import SUBJECT
from orchestrator_tools.contract import Preview

SENTENCES = {
    "no_room": "There is no room for a copy. {{ lacking }}",
    "no_speed_on_copies": "No speed can be judged on a copy here. {{ why }} Try without --copies.",
    "copies_declined": "No copy was started: {{ detail }}",
    "copy_failed": "A copy of the server did not start, so nothing can be tried on one. {{ detail }}",
    "not_on_a_copy": "A fresh copy lacks the symptom, so no trial on one can show a cause.",
    "round_limit": "The limit of {{ count(most, 'round') }} of copies was reached.",
}


def approval(state: State) -> Preview:
    copies = state.copies
    cards = sorted({index for each in copies.room_has("cards") or [] for index in each})
    named = f"GPU {', '.join(map(str, cards))}"
    if shared := copies.room_has("card_mib"):
        on_cards = f"Each takes about {shared} MiB of {named}, which the server uses too, and may slow it."
    else:
        on_cards = f"They take {named}, which nothing uses." if cards else "They use no GPU."
    warnings = [
        f"Each may take {copies.room_has('memory_mib')} MiB of the host's memory. {on_cards}",
        "They listen on loopback, yield the CPU to the server, and end with this run.",
        "The server itself is restarted at most once, with the proved fix, and that is asked apart.",
    ]
    if lacking := copies.room_has("lacking"):
        warnings.append(f"No more fit. {lacking}")
    return Preview(
        summary=f"Make trials on {how_many(copies.fits)} of the server at a time", warnings=warnings
    )


def how_many(copies: int) -> str:
    return "1 copy" if copies == 1 else f"{copies} copies"


def why_not_made(state: State) -> str | None:
    """Why the subject lacks a fix that copies have proved."""
    copies = state.copies
    return copies.not_made or (copies.room_has("in_use") if copies.to_make else None)


def notes(state: State) -> list[str]:
    said, first, last = [], state.case.first, state.baseline
    if facts.is_healthy_only_as_a_copy(state) or (
        state.case.healthy_copy and not facts.is_healthy(state, first)
    ):
        said.append(
            "A fresh copy lacks the symptom. If it is there, it lies in the running process or its traffic."
        )
    if why := why_not_made(state):
        said.append(f"The server itself did not get the fix. {why}")
    elif state.copies.started and last and last.server != SUBJECT and state.subject.restarts:
        said.append("The server itself has the fix, and could not be measured. The figures are a copy's.")
    return said + _room(state)


def room_found(state: State) -> int:
    """How many copies would fit, where live traffic stood in the run's way."""
    looked = state.subject.looked
    room = looked.room if looked and looked.room else {}
    needs_speed = state.goal is not None and state.goal.traits.is_speed
    return 0 if needs_speed and room.get("no_speed") else int(room.get("fits", 0))


def _room(state: State) -> list[str]:
    looked = state.subject.looked
    if looked is None or looked.room is None or looked.room["not_needed"]:
        return []
    if fits := room_found(state):
        return [f"There is room for {how_many(fits)}. To make the trials there, add --copies {fits}."]
    why = looked.room["no_speed"] if looked.room["fits"] else looked.room["lacking"]
    return [f"Trials on a copy (--copies) would not do here. {why}"]
