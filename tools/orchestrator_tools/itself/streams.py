"""How a streamed reply arrives: event by event, or held back and handed over in lumps."""

import random
from dataclasses import dataclass
from itertools import cycle, pairwise, product

from orchestrator_tools.engines import routes
from orchestrator_tools.engines.reply import Reply, read_reply
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import named

TOKENS = 48
FEWEST_EVENTS = 20
AT_ONCE_S = 0.0005  # no engine takes a step in less
SLOWEST_UNSEEN_S = 4 * AT_ONCE_S  # for each event. A faster stream would look like a lump anyway.
LUMP = 18  # events. Under speculation one step may send a whole draft of them.
# A story that has been told before may come from a gateway's cache, or be drafted whole from its n-grams.
HEROES = (
    "lighthouse keeper",
    "baker",
    "pilot",
    "shepherd",
    "clockmaker",
    "diver",
    "judge",
    "miner",
    "painter",
)
PLACES = ("Peru", "Norway", "Kenya", "Japan", "Egypt", "Canada", "Nepal", "Italy", "Chile", "Fiji", "Mali")
_STORIES = cycle(random.sample([*product(HEROES, PLACES)], len(HEROES) * len(PLACES)))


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
    wish = "Tell a long story about a {} in {}.".format(*next(_STORIES))
    body = {"messages": [{"role": "user", "content": wish}], "max_tokens": tokens, "temperature": 0}
    return named(api, body | {"stream": stream})


def stream_of(api: Api) -> Stream:
    """A lump must come twice, since a busy machine may keep us from reading."""
    for _ in range(2):
        stream = Stream(read_reply(routes.CHAT, api.post_one(routes.CHAT, story(api, TOKENS, stream=True))))
        if not stream.is_lumpy:
            break
    return stream
