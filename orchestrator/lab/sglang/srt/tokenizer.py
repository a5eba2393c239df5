"""Bytes are tokens. Four control bytes mark the turns of a chat."""

ROLES = {"system": b"\x01", "user": b"\x02", "assistant": b"\x03"}
END_OF_TURN = b"\x04"
SPECIAL_TOKENS = b"\x00" + b"".join(ROLES.values()) + END_OF_TURN


def encode(text: str) -> bytes:
    return text.encode(errors="replace")


def decode(tokens: bytes) -> str:
    return tokens.decode(errors="replace")


def shared_prefix(one: bytes, other: bytes) -> int:
    """How many leading tokens are the same."""
    differences = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def apply_chat_template(turns: list[tuple[str, str]]) -> bytes:
    history = b"".join(ROLES[role] + encode(text) + END_OF_TURN for role, text in turns)
    return history + ROLES["assistant"]
