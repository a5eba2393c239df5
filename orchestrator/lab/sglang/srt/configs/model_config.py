"""A model's config.json, and the context length that follows from it."""

import json
import logging
import os
from pathlib import Path
from types import SimpleNamespace

logger = logging.getLogger(__name__)

ModelConfig = SimpleNamespace


def load_config(folder: str, overrides: str = "{}") -> ModelConfig:
    path = Path(folder, "config.json")
    if not path.is_file():
        raise OSError(f"{folder} does not appear to have a file named config.json.")
    return ModelConfig(**json.loads(path.read_text(encoding="utf-8")) | json.loads(overrides))


def context_length(config: ModelConfig, asked: int | None, is_draft: bool = False) -> int:
    derived: int = config.max_position_embeddings
    if asked is None or asked <= derived:
        return asked or derived
    whose = "Target model's" if is_draft else "User-specified"
    message = (
        f"Warning: {whose} context_length ({asked}) is greater than the derived context_length ({derived}). "
        "This may lead to incorrect model outputs or CUDA errors. Note that the derived context_length may "
        "differ from max_position_embeddings in the model's config."
    )
    if os.environ.get("SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN", "").lower() not in ("1", "true"):
        raise ValueError(
            f"{message} To allow overriding this maximum, set the env var "
            "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1"
        )
    logger.warning(message)
    if is_draft:
        logger.warning(f"Overriding the draft model's max_position_embeddings to {asked}.")
    return asked
