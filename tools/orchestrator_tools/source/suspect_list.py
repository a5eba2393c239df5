"""The user's own list of suspects, checked."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from orchestrator_tools.errors import ToolError, did_you_mean

TIER_WORDS = {"critical": 0, "high": 1, "medium": 2, "med": 2, "low": 3}


class Listed(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    commit: str | None = None
    file: str | None = None
    hunk: int | None = Field(None, ge=1)
    tier: int | None = Field(None, ge=0)
    note: str | None = None
    required: bool = False

    @field_validator("tier", mode="before")
    @classmethod
    def _from_word(cls, tier: Any) -> Any:
        if isinstance(tier, str) and not tier.strip().isdigit():
            if (word := tier.strip().lower()) not in TIER_WORDS:
                raise ValueError(f"{tier!r} is not a number, high, medium or low")
            return TIER_WORDS[word]
        return tier


def read_list(listed: Any) -> list[Listed]:
    """A bare string comes back as both `commit` and `file`, since only the checkout can tell which it is."""
    entries = listed.get("suspects") if isinstance(listed, dict) else listed
    if not isinstance(entries, list) or not entries:
        raise ToolError(
            "The suspects must be a list, alone or under `suspects:`, of entries such as "
            "`{commit: 1a2b3c4, tier: high}` or `{file: a.py, hunk: 2}`."
        )
    return [_entry(f"Suspect {number}", entry) for number, entry in enumerate(entries, start=1)]


def _entry(name: str, entry: Any) -> Listed:
    if isinstance(entry, str | int) and not isinstance(entry, bool):
        hunk = re.fullmatch(r"(.+)#([1-9]\d*)", str(entry))
        return Listed(file=hunk[1], hunk=int(hunk[2])) if hunk else Listed(commit=str(entry), file=str(entry))
    if not isinstance(entry, dict):
        raise ToolError(f"{name} is {entry!r}. Give a commit, a file, or a mapping; quote a commit's id.")
    for key in entry.keys() - Listed.model_fields.keys():
        raise ToolError(f"{name} has the unknown key {key!r}.{did_you_mean(str(key), Listed.model_fields)}")
    try:
        listed = Listed.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise ToolError(f"{name} has a bad `{first['loc'][0]}`: {problem}.") from None
    if bool(listed.commit) == bool(listed.file) or (listed.hunk and not listed.file):
        raise ToolError(f"{name} needs either `commit`, or `file` with or without `hunk`.")
    return listed
