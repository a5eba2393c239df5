"""Sends the same requests straight to the server, and through the address that its clients use."""

from pydantic import Field

from orchestrator_tools.context import VIA_KEY_VARIABLE, Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.engines import routes
from orchestrator_tools.engines.reply import Reply, read_reply
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.itself import streams
from orchestrator_tools.measures.answers.questioner import TURNED_AWAY, quoted
from orchestrator_tools.measures.gently import look_before_sending
from orchestrator_tools.measures.verdicts import SCORE, Checked, Verdicts
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import named, scoring_work
from orchestrator_tools.server.via import WANTS_A_KEY, ThroughProxy

BYTES_A_TOKEN = 6  # of text in JSON, where other scripts than ours are escaped
LARGEST_BODY = 8 << 20
TOO_MANY = 429
RATE_LIMITED = (TOO_MANY, 503)  # once a request has come through. nginx's limit answers with the second.

Request = tuple[str, routes.Body]


class ProxyArgs(Args):
    wait_s: float = Field(3, gt=0, le=500, description="ask for a whole reply that takes about this long")


class ProxyCheck(Checked):
    via: str


@probe(loads=True, metrics=SCORE)
def proxy_check(context: Context, args: ProxyArgs) -> ProxyCheck:
    """Compare the proxy that --via names with the server: buffering, time-outs, sizes, keys and errors."""
    if not context.site.via:
        raise UserError("Give the address that clients use, with --via URL.")
    direct = Api.of_running_server(context)
    others, gently = look_before_sending(direct)
    if not gently:
        traffic.require_allowed(direct, others)
    both = BothWays(direct, ThroughProxy(direct))
    plain, generates = _plain_request(direct)
    if both.check_reach(plain) and (not generates or both.check_own_replies()):
        both.check_size(plain)
        both.check_errors(plain[0])
        if generates:
            both.check_waiting(both.check_stream(), args.wait_s)
    return ProxyCheck(
        **both.as_fields(), workload="the same requests, direct and proxied", via=context.site.via
    )


def _plain_request(api: Api) -> tuple[Request, bool]:
    """A short one that the server answers, and whether it is a chat."""
    chat = routes.CHAT, streams.story(api, 2, stream=False)
    if not (reply := _send(api, chat)).error:
        return chat, True
    by_work: dict[str | None, Request] = {
        "embeds": (routes.EMBEDDINGS, {"input": "Paris"}),
        "reranks": (routes.RERANK, {"query": "A capital?", "documents": ["Paris"]}),
        None: (routes.COMPLETION, {"prompt": "Paris is", "max_tokens": 2}),
    }
    path, body = by_work[scoring_work(api)]
    if _send(api, (path, named(api, body))).error:
        raise ToolError(f"The server itself answers {quoted(reply)}, so the proxy cannot be held against it.")
    return (path, named(api, body)), False


def _send(api: Api, request: Request) -> Reply:
    return read_reply(request[0], api.post_one(*request))


class BothWays(Verdicts):
    def __init__(self, direct: Api, proxy: ThroughProxy) -> None:
        super().__init__()
        self._direct, self._proxy = direct, proxy

    def check_reach(self, plain: Request) -> bool:
        reply = _send(self._proxy, plain)
        if reply.status in WANTS_A_KEY:
            self._check_key(plain, reply)
        elif reply.status == TOO_MANY:
            raise ToolError(f"The proxy turns requests away ({quoted(reply)}). Try again when it takes them.")
        else:
            outcome = f"gets {quoted(reply)}" if reply.error else "is answered too"
            self.record(
                "reach", not reply.error, f"A request that is answered directly {outcome} through it."
            )
        return not reply.error

    def _check_key(self, plain: Request, reply: Reply) -> None:
        """Only the server's own key, refused in the server's own words, was lost on the way."""
        if not self._proxy.headers:
            raise UserError(
                f"{self._proxy.base_url} wants a key (HTTP {reply.status}). Put the one that clients use in "
                f"{VIA_KEY_VARIABLE}. The server's own is never sent there."
            )
        keyless = Api(self._direct.context, self._direct.server)
        keyless.headers = {}
        if self._proxy.headers != self._direct.headers or _send(keyless, plain).error != reply.error:
            raise UserError(f"{self._proxy.base_url} refuses the key in {VIA_KEY_VARIABLE}: {quoted(reply)}.")
        evidence = f"A key that works directly gets the server's own {quoted(reply)} through the proxy."
        self.record("headers", False, evidence)

    def check_own_replies(self) -> bool:
        """False if a cache answers for the server, since every other check would then ask that."""
        asked = [(routes.CHAT, streams.story(self._direct, tokens, stream=False)) for tokens in (1, 4)]
        first, second = self._proxy.post(asked)
        if not first.status == second.status == 200:
            return True
        is_own = first.text != second.text or len({each.text for each in self._direct.post(asked)}) == 1
        got = "their own replies" if is_own else "the very same reply, id and all,"
        self.record("own_replies", is_own, f"Two different requests get {got} through the proxy.")
        return is_own

    def check_size(self, plain: Request) -> None:
        """The padding is in a field that reaches no model, so it costs the server nothing."""
        context = self._direct.serving.context_length
        if not context:
            self.skip("the server does not tell its context", "size")
            return
        size = min(LARGEST_BODY, BYTES_A_TOKEN * context)
        request = plain[0], plain[1] | {"user": "x" * size}
        through = _send(self._proxy, request)
        if through.status in RATE_LIMITED or (through.error and _send(self._direct, request).error):
            self.skip(f"a padded request gets {quoted(through)}", "size")
            return
        outcome = f"gets {quoted(through)} from the proxy alone" if through.error else "comes through"
        evidence = f"A request of {size // 1000} kB, as one that fills the context may be, {outcome}."
        self.record("size", not through.error, evidence)

    def check_errors(self, path: str) -> None:
        """A gateway may wrap the server's words, or refuse in words of its own, as long as they are a 4xx."""
        request = path, named(self._direct, {"messages": 1, "prompt": {}, "input": {}, "query": {}})
        own = _send(self._direct, request)
        if not own.error or own.status in (0, *TURNED_AWAY):
            self.skip("the server gave no error to compare", "errors")
            return
        http = self._proxy.post_one(*request)
        through = read_reply(path, http)
        if through.status in RATE_LIMITED:
            self.skip(f"the proxy turns requests away: {quoted(through)}", "errors")
            return
        is_json = http.text.lstrip().startswith("{")
        is_kept = through.status == own.status or 400 <= through.status < 500
        evidence = f"A bad request gets {quoted(own)} directly, and {quoted(through)} through the proxy."
        self.record("errors", is_kept and (is_json or through.error == own.error), evidence)

    def check_stream(self) -> streams.Stream:
        self._direct.context.progress("a stream, both ways")
        direct, through = streams.stream_of(self._direct), streams.stream_of(self._proxy)
        if direct.is_lumpy or not direct.can_be_judged:
            self.skip("the server's own stream is too short or too quick to show lumps", "buffering")
        elif through.reply.status in RATE_LIMITED:
            self.skip(f"the proxy turns requests away: {quoted(through.reply)}", "buffering")
        elif through.reply.error or not through.events:
            evidence = (
                f"A stream that works directly is no stream through the proxy: {quoted(through.reply)}."
            )
            self.record("buffering", False, evidence)
        else:
            evidence = f"Through the proxy, {through.words}. Directly, {direct.words}."
            self.record("buffering", not through.is_lumpy, evidence)
        return direct

    def check_waiting(self, timed: streams.Stream, wait_s: float) -> None:
        """While a whole reply is written, the proxy hears nothing. A count goes on for as long as it may."""
        self._direct.context.progress("a slow reply, both ways")
        tok_s = (timed.reply.generated_tokens or timed.events) / max(timed.reply.seconds, 0.01)
        room = (self._direct.serving.context_length or routes.MOST_TOKENS) // 2
        body = {
            "prompt": "1, 2, 3, 4, 5, 6,",
            "temperature": 0,
            "max_tokens": min(int(wait_s * tok_s) + 1, room),
        }
        request = routes.COMPLETION, named(self._direct, body)
        through = _send(self._proxy, request)
        if not through.error:
            evidence = (
                f"A whole reply that took {through.seconds:.1f} s came through. No longer one was tried."
            )
            self.record("timeout", True, evidence)
            return
        direct = _send(self._direct, request)
        gave_up = through.status == 0 or through.status >= 500
        if direct.error or not gave_up or through.seconds < 0.5:  # as where it passes on only some routes
            self.skip(f"a raw prompt gets {quoted(through)}", "timeout")
            return
        evidence = f"The proxy ends a request after {through.seconds:.1f} s, with {quoted(through)}."
        self.record("timeout", False, f"{evidence} Directly, it is answered in {direct.seconds:.1f} s.")
