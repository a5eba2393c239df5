"""What came of a call to a tool, read from the events that answered it."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e


@dataclass
class Result:
    ok: bool = False
    value: dict[str, Any] = field(default_factory=dict)
    error: str = "It was stopped before it finished."
    event: int | None = None  # the one to cite as evidence
    needs_user: bool = False


def result_of(events: list[e.Event]) -> Result:
    result, said = Result(), ""
    for event in events:
        match event:
            case e.Refused(reason=words) | e.Decided(step=a.Answer(ok=False, text=words)):
                return Result(error=words)
            case (
                e.Probed(error=e.Failure() as error)
                | e.Measured(error=e.Failure() as error)
                | e.Prepared(error=e.Failure() as error)
            ):
                return Result(error=error.message, needs_user=error.by == "user")
            case e.Probed() | e.Measured():
                return Result(True, event.result or {}, "", event.seq)
            case e.Prepared(preview=preview) if preview:
                result.value = {
                    "change": event.change,
                    **preview.model_dump(include={"summary", "warnings", "diff"}),
                }
                if not preview.needed:
                    return Result(
                        True, {"changed": False, "summary": preview.summary, "warnings": preview.warnings}, ""
                    )
            case e.Approval(granted=False):
                return Result(error=f"Not done: {event.reason}")
            case e.Applied():
                said = event.error.message if event.error else ""
                result.value |= {"output": event.output} if event.output else {}
            case e.Verified(check=check) if result.event is None:
                result.ok, result.event = check.ok, event.seq
                result.error = "" if check.ok else f"{said} Verification failed: {check.detail}".strip()
                result.value |= {"changed": check.ok, "verified": check.detail, **check.result}
            case e.Undone(check=check) if not result.ok:
                result.error += (
                    " It was put back." if check.ok else f" It could NOT be put back: {check.detail}"
                )
    return result
