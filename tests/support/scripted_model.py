"""An OpenAI-compatible endpoint on loopback that plays a script.

    script = [call("server_inspect"), ["Two at once.", call("ledger"), call("gpu_status")], "All is well."]
    with ScriptedModel(script, tasks={"read the log": [call("server_logs"), "It is clean."]}) as model:
        orchestrator(folder, "chat", "-m", "Look.", *model.flags)
    assert model.requests[-1].result["ok"]

A script is a list of replies, or one function from the `Request` to a reply. A reply is text, a `call`, a
list of both, a `Raw` HTTP response, or a function from the request to one of those (which may block).
`tasks` holds the scripts of sub-tasks, keyed by words in their prompts.
"""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OUT_OF_SCRIPT = "The script has ended."
_ids = itertools.count(1)


@dataclass
class Call:
    name: str
    arguments: str


def call(name, /, **arguments):
    return Call(name, json.dumps(arguments))


@dataclass
class Raw:
    """A response sent as it is. `body` is text, or an iterable of pieces that are sent as they come."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


def json_body(value, status=200, **headers):
    return Raw(json.dumps(value), status, {"Content-Type": "application/json", **headers})


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def stream(*chunks, done=True):
    """Server-sent events. A chunk that is text is sent as a line of its own."""
    lines = [each if isinstance(each, str) else f"data: {json.dumps(each)}" for each in chunks]
    return Raw([f"{line}\n\n" for line in lines + ["data: [DONE]"] * done])


@dataclass
class Request:
    body: dict
    headers: dict
    task: str | None

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def results(self):
        """The answers to all the calls that the conversation still holds."""
        return [json.loads(each["content"]) for each in self.messages if each["role"] == "tool"]

    @property
    def result(self):
        return self.results[-1]

    @property
    def text(self):
        return "\n".join(each.get("content") or "" for each in self.messages)

    @property
    def tokens(self):
        """As this endpoint counts them."""
        sent = [self.messages, self.body.get("tools", [])]
        return int(len(json.dumps(sent, ensure_ascii=False, separators=(",", ":"))) / 3.5)


class ScriptedModel:
    def __init__(self, script, tasks=None):
        self.requests = []
        self._scripts = {key: _player(each) for key, each in {None: script, **(tasks or {})}.items()}
        self._errors = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.flags = ["--model", "scripted", "--base-url", self.url]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._errors:
            raise self._errors[0]

    def respond(self, body, headers):
        first = next((each["content"] for each in body["messages"] if each["role"] == "user"), "")
        may_spawn = any(tool["function"]["name"] == "spawn_task" for tool in body.get("tools", []))
        task = None if may_spawn else next((key for key in self._scripts if key and key in first), None)
        request = Request(body, headers, task)
        self.requests.append(request)
        try:
            reply = self._scripts[task](request)
            reply = reply(request) if callable(reply) else reply
        except Exception as error:  # raised again in the test, which would not see it otherwise
            self._errors.append(error)
            return json_body({"error": {"message": f"The script failed: {error!r}"}}, 400)
        return reply if isinstance(reply, Raw) else _streamed(reply, request)


def _player(script):
    if callable(script):
        return script
    replies = iter(script)
    return lambda request: next(replies, OUT_OF_SCRIPT)


def _streamed(reply, request):
    parts = reply if isinstance(reply, list) else [reply]
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [part for part in parts if isinstance(part, Call)]
    chunks = [chunk(role="assistant"), *(chunk(content=text[at : at + 8]) for at in range(0, len(text), 8))]
    for index, each in enumerate(calls):
        half = len(each.arguments) // 2
        function = {"name": each.name, "arguments": each.arguments[:half]}
        opening = {"index": index, "id": f"call_{next(_ids)}", "type": "function", "function": function}
        rest = {"index": index, "function": {"arguments": each.arguments[half:]}}
        chunks += [chunk(tool_calls=[opening]), chunk(tool_calls=[rest])]
    usage = {"prompt_tokens": request.tokens, "completion_tokens": len(chunks)}
    return stream(*chunks, chunk("tool_calls" if calls else "stop"), {"choices": [], "usage": usage})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        raw = self.server.model.respond(body, {name.lower(): value for name, value in self.headers.items()})
        try:
            self.send_response(raw.status)
            for name, value in raw.headers.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in [raw.body] if isinstance(raw.body, str) else raw.body:
                self.wfile.write(piece.encode())
        except ConnectionError:
            pass  # the client was stopped

    def log_message(self, *_):
        pass
