"""How a streamed reply arrives: event by event, or held back and handed over in lumps."""

from dataclasses import dataclass
from itertools import pairwise

from orchestrator_tools.engines import routes
from orchestrator_tools.engines.reply import Reply, read_reply
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import named

TOKENS = 48
FEWEST_EVENTS = 20
AT_ONCE_S = 0.0005  # no engine takes a step in less
SLOWEST_UNSEEN_S = 4 * AT_ONCE_S  # for each event. A faster stream would look like a lump anyway.
LUMP = 18  # events. Under speculation one step may send a whole draft of them.
STORY = "Tell a long story about a lighthouse keeper."


@dataclass(frozen=True)
class Stream:
    reply: Reply

    @property
    def events(self) -> int:
        return len(self.reply.arrivals)

    @property
    def pieces(self) -> int:
        return 1 + sum(after - before > AT_ONCE_S for before, after in pairwise(self.reply.arrivals))

    @property
    def can_be_judged(self) -> bool:
        is_long = self.events >= FEWEST_EVENTS and not self.reply.error
        return is_long and self.reply.seconds / self.events > SLOWEST_UNSEEN_S

    @property
    def is_lumpy(self) -> bool:
        return self.can_be_judged and self.events / self.pieces >= LUMP

    @property
    def words(self) -> str:
        lumps = "one lump" if self.pieces == 1 else f"{self.pieces} pieces"
        times = f"{self.reply.first_token_s or 0:.2f} s of {self.reply.seconds:.2f}"
        return f"{self.events} events come in {lumps}, the first after {times}"


def story(api: Api, tokens: int, *, stream: bool) -> routes.Body:
    body = {"messages": [{"role": "user", "content": STORY}], "max_tokens": tokens, "temperature": 0}
    return named(api, body | {"stream": stream})


def stream_of(api: Api, body: routes.Body) -> Stream:
    """A lump must come twice, since a busy machine may keep us from reading."""
    for _ in range(2):
        stream = Stream(read_reply(routes.CHAT, api.post_one(routes.CHAT, body)))
        if not stream.is_lumpy:
            break
    return stream
