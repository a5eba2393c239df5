"""Which model to ask: flags win over the OPENAI_* variables, and those over the settings file."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator

from orchestrator.inputs.document import Document
from orchestrator.inputs.text import read_text
from orchestrator.transcript.events import ModelLimits
from orchestrator_tools.errors import UserError

VARIABLES = {"model": "OPENAI_MODEL", "base_url": "OPENAI_BASE_URL", "api_key": "OPENAI_API_KEY"}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    model: str | None = None
    base_url: str | None = Field(None, pattern=r"^https?://")
    api_key: str | None = Field(None, repr=False)
    context_tokens: int = Field(32_000, ge=8_000)
    max_steps: int = Field(200, ge=1)
    max_tokens: int = Field(2_000_000, ge=1)
    max_minutes: float = Field(240, gt=0)
    playbooks: bool = True
    tool_choice: Literal["auto", "required"] = "auto"
    timeout: float = Field(600, gt=0)
    retry_pause: float = Field(1, ge=0)
    extra_body: dict[str, JsonValue] = Field({}, repr=False)  # added to every request; null takes a key out

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_conversation_alone(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if ours := sorted(extra.keys() & {"model", "messages", "tools", "stream"}):
            raise ValueError(f"orchestrator sets {' and '.join(ours)} itself")
        return extra

    def limits(self) -> ModelLimits:
        return ModelLimits(name=self.model or "", **self.model_dump(include=set(ModelLimits.model_fields)))


def settings_path() -> Path:
    return (
        Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "orchestrator" / "settings.yaml"
    )


def load(flags: dict[str, Any]) -> Settings:
    filed: dict[str, Any] = {}
    if (path := settings_path()).exists():
        document = Document.parse(read_text(path), str(path))
        if document.data is not None:
            filed = document.validated(Settings).model_dump(exclude_unset=True)
    from_environment = {key: os.environ[name] for key, name in VARIABLES.items() if os.environ.get(name)}
    try:
        settings = Settings(**filed | from_environment | {k: v for k, v in flags.items() if v is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        hint = (
            "It should begin with http:// or https://" if problem["loc"] == ("base_url",) else problem["msg"]
        )
        raise UserError(f"--{str(problem['loc'][0]).replace('_', '-')}: {hint}.") from None
    if settings.model and not (settings.base_url or settings.api_key):
        raise UserError(
            f"Say where {settings.model} is served, with --base-url; for OpenAI, set OPENAI_API_KEY."
        )
    return settings
