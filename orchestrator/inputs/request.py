"""A file that holds one request: a JSON body, or a curl command, which is parsed and never run."""

import codecs
import json
import re
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orchestrator.inputs.text import read_text
from orchestrator_tools.engines import routes
from orchestrator_tools.errors import UserError

LARGEST_REQUEST = 4 << 20
_CURL = re.compile(r"^[ \t]*(?:\S*[$%>#][ \t]+)?(?:\S*/)?curl(?:\.exe)?\s", re.MULTILINE | re.IGNORECASE)
_CONTINUATION = re.compile(r"[\\^`][ \t]*\n")
_DOLLAR_QUOTED = re.compile(r"(?<=\s)\$'((?:[^'\\]|\\.)*)'", re.DOTALL)  # as browsers copy it
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?[^\n]*\n(.*?)\n\s*\1\b", re.DOTALL)
_DATA_OPTION = re.compile(r"(?:--data(?:-raw|-binary|-ascii)?|--json)(?:=|$)|-[sSkvNiLf]*d")
_COMMENT_LINE = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)
_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
_CREDENTIALS = ("api_key", "apikey", "authorization", "access_token")


def read_request(path: Path) -> dict[str, Any]:
    """The request as `server_request` takes it: `path` and `body`."""
    text = read_text(path, LARGEST_REQUEST)
    is_json = _COMMENT_LINE.sub("", text).lstrip().startswith(("{", "["))
    if not is_json and (curl := _CURL.search(text)):
        route, body = _from_curl(text[curl.end() :], path)
    else:
        route, body = None, _body(text, path)
    if isinstance(body.get("body"), dict):  # with its route beside it, as in a batch file
        route, body = _route_of(str(body.get("path") or body.get("url") or "")), body["body"]
    route = route or routes.route_for(body)
    if route is None:
        raise UserError(
            f"{path}: this body has no `messages`, `prompt`, `input` or `query`, so its route is unknown. "
            'Paste the whole curl command, or write {"path": "/v1/...", "body": {...}}.'
        )
    body = {name: value for name, value in body.items() if name.lower() not in _CREDENTIALS}
    try:
        routes.check_request(route, body)
    except ValueError as error:
        raise UserError(f"{path}: {str(error).rstrip('.')}.".replace("?.", "?")) from None
    return {"path": route, "body": body}


def _from_curl(command: str, path: Path) -> tuple[str | None, dict[str, Any]]:
    heredoc = _HEREDOC.search(command)
    is_piped = heredoc is not None and "@-" in command
    words = _words(command[: heredoc.start()] if heredoc and is_piped else command, path)
    data, route = None, None
    remaining = iter(words)
    for word in remaining:
        if option := _DATA_OPTION.match(word):
            data = word[option.end() :] or next(remaining, "")
        elif word in ("-H", "--header", "-u", "--user", "-o", "--output", "-x", "--proxy", "-b", "-e"):
            next(remaining, "")
        elif "/" in word and not word.startswith("-"):
            route = route or _route_of(word)
    if data is None:
        raise UserError(f"{path}: this curl command sends no JSON body. Paste one with -d '{{...}}'.")
    if heredoc and is_piped:
        return route, _body(heredoc[2], path)
    if data.startswith("@"):
        raise UserError(f"{path}: this curl command reads its body from {data}. Paste the body in its place.")
    return route, _body(data, path)


def _words(command: str, path: Path) -> list[str]:
    """The words of the first command, up to a pipe or the end of its last line."""
    if re.search(r"\s[\u2018\u201c]\{", command):  # a word processor has curled the quotes
        command = command.translate(_TYPOGRAPHY)
    command = _DOLLAR_QUOTED.sub(lambda quoted: shlex.quote(_unescaped(quoted[1])), command)
    lexer = shlex.shlex(_CONTINUATION.sub(" ", command), posix=True, punctuation_chars="|;\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\xa0", True, ""
    words: list[str] = []
    try:
        for word in lexer:
            has_body = any(_DATA_OPTION.match(each) for each in words[:-1])
            if word.strip("|;\n"):
                words.append(word)
            elif word.strip() or has_body:
                break
    except ValueError:
        raise UserError(f"{path}: a quote in this curl command is never closed. Paste all of it.") from None
    return words


def _unescaped(text: str) -> str:
    return codecs.decode(text.encode("latin-1", "backslashreplace"), "unicode_escape", "replace")


def _route_of(url: str) -> str | None:
    """The host is dropped, and so is any prefix that a proxy puts before the route."""
    try:
        path = urlsplit(url if "://" in url else f"//{url}").path.rstrip("/")
    except ValueError:
        return None
    endings = [route for route in routes.ROUTES if path.endswith(route)]
    return max(endings, key=len, default=path or None)


def _body(text: str, path: Path) -> dict[str, Any]:
    try:
        body = json.loads(_COMMENT_LINE.sub("", text), strict=False, parse_constant=int)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}: the request's body is not JSON: {error.msg}, at its line {error.lineno}. Give one JSON "
            "object or one curl command, with straight double quotes and no comma before a closing bracket."
        ) from None
    except (RecursionError, ValueError):
        raise UserError(
            f"{path}: this is nested too deeply, or holds a number that JSON does not allow."
        ) from None
    if not isinstance(body, dict):
        raise UserError(f'{path}: a request is one JSON object, such as {{"messages": [...]}}.')
    return body
