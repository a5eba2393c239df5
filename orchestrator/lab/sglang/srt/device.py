"""The pretend accelerator. Results are computed for real; only how long they take is modelled."""

import json
import os
import random
import time
from pathlib import Path

DEVICE_VARIABLE = "LAB_DEVICE"  # names a JSON file of Device's arguments

TARGET_PASS_S = 3.0e-3
DRAFT_PASS_S = 0.4e-3
VERIFIED_TOKEN_S = 0.04e-3
PREFILL_TOKEN_S = 0.015e-3
EXTRA_REQUEST = 0.15  # share of a step that each further request in the batch adds
EAGER = 1.55  # how much longer a pass takes without a graph
HOST_SYNC_S = 0.7e-3


def decode_seconds(batch_size: int, draft_steps: int, draft_tokens: int, graph: bool) -> float:
    alone = TARGET_PASS_S + draft_steps * DRAFT_PASS_S + draft_tokens * VERIFIED_TOKEN_S
    return alone * (1 + EXTRA_REQUEST * (batch_size - 1)) * (1 if graph else EAGER)


def prefill_seconds(tokens: int, graph: bool) -> float:
    return TARGET_PASS_S * (1 if graph else EAGER) + tokens * PREFILL_TOKEN_S


class Device:
    def __init__(self, start_seconds: float = 0, noise: float = 0) -> None:
        self.start_seconds = start_seconds
        self.pace = 1 + noise * max(-2, min(2, random.gauss(0, 1)))  # drawn once per start
        self.started = self.free_at = time.monotonic()

    @classmethod
    def from_environment(cls) -> "Device":
        path = os.environ.get(DEVICE_VARIABLE)
        return cls(**json.loads(Path(path).read_text())) if path else cls()

    @staticmethod
    def unplugged() -> bool:
        """Whether the lab's folder is gone."""
        return DEVICE_VARIABLE in os.environ and not os.path.exists(os.environ[DEVICE_VARIABLE])

    def load_until(self, share: float) -> None:
        """Wait until this share of the start has passed."""
        time.sleep(max(0, self.started + share * self.start_seconds - time.monotonic()))

    def wake(self) -> None:
        self.free_at = time.monotonic()

    def synchronize(self) -> None:
        """Stall the device until the host has caught up."""
        self.free_at += HOST_SYNC_S * self.pace

    def run(self, seconds: float) -> None:
        # The deadline is absolute, so time lost to a busy machine is made up in the next steps.
        self.free_at += seconds * self.pace
        time.sleep(max(0, self.free_at - time.monotonic()))
