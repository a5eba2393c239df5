"""For a measure that is made of checks: how each fell, and why the others could not be made."""

from typing import Any

from pydantic import Field

from orchestrator_tools.contract import Block, Metric

SCORE = {"score": Metric(kind="count")}


class Checked(Block):
    score: float = Field(description="the share of checks that pass")
    failed: list[str]
    failure: str | None
    server_down: bool = False
    settled: bool = Field(True, description="each check was repeated until sound")
    summary: str
    evidence: dict[str, str] = Field(description="for each check that was made")
    not_checked: dict[str, str]


class Verdicts:
    def __init__(self) -> None:
        self.verdicts: dict[str, bool] = {}
        self.evidence: dict[str, str] = {}
        self.not_checked: dict[str, str] = {}

    def record(self, check: str, passed: bool, evidence: str) -> None:
        self.verdicts[check], self.evidence[check] = passed, evidence

    def skip(self, why: str, *checks: str) -> None:
        """A verdict that one of them already has is taken back."""
        for check in checks:
            self.verdicts.pop(check, None)
            self.evidence.pop(check, None)
            self.not_checked[check] = why

    @property
    def failed(self) -> list[str]:
        return [check for check, passed in self.verdicts.items() if not passed]

    def as_fields(self, crash: str | None = None) -> dict[str, Any]:
        """Those of `Checked`. `crash` is the failure's code, if the server went down."""
        failed, made = self.failed, len(self.verdicts)
        return {
            "samples": {"score": [float(passed) for passed in self.verdicts.values()]},
            "score": round(1 - len(failed) / made, 3) if made else 1,
            "failed": failed,
            "failure": crash or ", ".join(failed) or None,
            "server_down": crash is not None,
            "summary": " ".join(self.evidence[check] for check in failed[:3]) or f"{made} checks pass.",
            "evidence": self.evidence,
            "not_checked": self.not_checked,
        }
