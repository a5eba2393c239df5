"""Whether requests that each fit the promised context also fit together."""

import secrets

from orchestrator_tools.comparing.asking import Asker
from orchestrator_tools.engines import routes
from orchestrator_tools.engines.reply import read_reply
from orchestrator_tools.measures import workload
from orchestrator_tools.measures.answers.questioner import TURNED_AWAY, Questioner, quoted
from orchestrator_tools.server.serves import named

SHARE = 0.7  # of a request's context
MOST_AT_ONCE = 4
REPLY_TOKENS = 8


def check_capacity(ask: Questioner, scorer: Asker) -> None:
    serving = ask.api.serving
    count = min(serving.max_running or MOST_AT_ONCE, MOST_AT_ONCE)
    if not serving.context_length or count < 2:
        ask.skip("it runs one request at a time, or does not tell its context", "capacity")
        return
    length = int(SHARE * serving.context_length)
    notes = scorer.tokens(" ".join(workload.filler(8 * length, 1)), is_whole_prompt=False)

    def request() -> tuple[str, routes.Body]:
        tokens = [*scorer.tokens(secrets.token_hex(3)), *notes][:length]
        return routes.COMPLETION, named(ask.api, {"prompt": tokens, "max_tokens": REPLY_TOKENS})

    ask.api.context.progress(f"{count} prompts of {length} tokens")
    if (alone := ask.send(*request())).error:
        ask.record("capacity", False, f"A prompt of {length} tokens gets {quoted(alone)}, even alone.")
        return
    replies = [
        read_reply(routes.COMPLETION, each) for each in ask.api.post([request() for _ in range(count)], count)
    ]
    failed = [reply for reply in replies if reply.error and reply.status not in TURNED_AWAY]
    together = f"{len(failed)} get {quoted(failed[0])}" if failed else "none fails"
    evidence = f"A prompt of {length} tokens is answered alone. Of {count} at once, {together}."
    ask.record("capacity", not failed, evidence)
