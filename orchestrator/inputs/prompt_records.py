"""One record of a prompt file, in any of the usual layouts, as a text or a chat."""

import re
from collections.abc import Iterable
from typing import Any

from orchestrator_tools.errors import UserError
from orchestrator_tools.measures.own_prompts import OwnPrompt

CHAT_FIELDS = ("messages", "conversations", "conversation", "turns")
TEXT_FIELDS = ("prompt", "question", "instruction", "text", "query", "problem", "user_prompt")
_LAST_RESORTS = ("input", "inputs", "content", "message", "user")  # these often hold something else
_ROLES = {
    **dict.fromkeys(("user", "human", "prompter", "observation"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "bot", "ai", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    "function_call": "assistant",
    "function": "tool",
    "tool": "tool",
}
_TOOL_USE = ("tool_calls", "tool_call_id")


def field_name(written: Any) -> str:
    """`User Prompt` and `Questions` as `user_prompt` and `question`."""
    name = re.sub(r"[\s-]+", "_", str(written).strip().lower())
    return name[:-1] if name.endswith("s") and name[:-1] in TEXT_FIELDS else name


def prompt_fields(names: Iterable[str]) -> list[str]:
    """Those of the names that could hold the prompt."""
    present = set(names)
    if "instruction" in present:
        present.discard("text")  # in Alpaca's layout, that is the instruction with its answer
    for fields in (CHAT_FIELDS, TEXT_FIELDS, _LAST_RESORTS):
        if found := [name for name in fields if name in present]:
            return found
    return []


def ambiguous(where: str, fields: list[str]) -> UserError:
    named = " or ".join(f"`{name}`" for name in fields)
    return UserError(f"{where}: the prompt could be in {named}. Remove or rename all but one.")


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def prompt_of(record: Any, where: str) -> OwnPrompt | None:
    """None for a chat in which the user says nothing, as some in ShareGPT are."""
    if isinstance(record, dict):
        return _from_fields(record, where)
    if is_chat(record):
        return _chat(record, where)
    if isinstance(record, str) and record.strip():
        return record
    raise _no_prompt(where)


def _from_fields(record: dict[Any, Any], where: str) -> OwnPrompt | None:
    request = record.get("body") or record.get("params")  # a line of a batch
    record = request if isinstance(request, dict) else record
    fields = {field_name(name): value for name, value in record.items() if value not in (None, "")}
    found = prompt_fields(name for name, value in fields.items() if isinstance(value, str | list))
    if not found:
        raise _no_prompt(where, record)
    if len(found) > 1 and found[0] != "prompt":
        raise ambiguous(where, found)
    value = fields[found[0]]
    if found[0] == "instruction":
        material = fields.get("input") or fields.get("context")
        value = f"{value}\n\n{material}" if material else value
    if value == []:
        return None
    if not is_chat(value):
        # Of MT-Bench's turns, the later ones follow an answer that the file does not hold.
        first = value[0] if found[0] == "turns" or (isinstance(value, list) and len(value) == 1) else value
        text = value if isinstance(value, str) else _text(first)
        if not text.strip():
            raise _no_prompt(where)
        value = [{"role": "user", "content": text}]
    system = fields.get("system") or fields.get("system_prompt")
    return _chat([{"role": "system", "content": system}, *value] if system else value, where)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or {"from", "value"} <= value.keys())


def _chat(written: list[dict[str, Any]], where: str) -> OwnPrompt | None:
    """Up to the user's last turn: what follows is the answer, which the server is to write."""
    chat = [_message(each, where) for each in written]
    while chat and not (chat[-1]["role"] == "user" and chat[-1]["content"].strip()):
        chat.pop()
    if len(chat) == 1:
        return str(chat[0]["content"])
    return chat or None


def _message(written: dict[str, Any], where: str) -> dict[str, Any]:
    role = str(written.get("role", written.get("from"))).strip().lower()
    if role not in _ROLES:
        raise UserError(f"{where}: the role {role[:40]!r} is unknown. Use system, user or assistant.")
    content = written.get("content", written.get("value", written.get("text")))
    tool_use = {name: written[name] for name in _TOOL_USE if written.get(name)}
    return {"role": _ROLES[role], "content": _text(content), **tool_use}


def _text(content: Any) -> str:
    """A string, or the text among parts such as {"type": "text", "text": ...}."""
    if isinstance(content, list):
        return "\n".join(text for part in content if isinstance(part, dict) and (text := _text(part)))
    if isinstance(content, dict):
        content = content.get("text") or content.get("content")
    return content if isinstance(content, str) else ""


def _no_prompt(where: str, names: Iterable[Any] = ()) -> UserError:
    seen = ", ".join(repr(str(name)[:30]) for name in list(names)[:8])
    return UserError(
        f"{where}: this is no prompt{f' (it has {seen})' if seen else ''}. Give a string, a list of "
        "messages, or an object with `prompt`, `question`, `instruction`, `text`, `messages`, "
        "`conversations` or `turns`."
    )
