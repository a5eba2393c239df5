"""Whether a server does the work that it was started for: generating, embedding or reranking."""

from orchestrator_tools.engines.reply import read_reply
from orchestrator_tools.engines.routes import EMBEDDINGS, RERANK, Body
from orchestrator_tools.server.api import Api

_SCORING_REQUESTS: list[tuple[str, str, Body]] = [
    ("embeds", EMBEDDINGS, {"input": "Paris"}),
    ("reranks", RERANK, {"query": "A capital?", "documents": ["Paris", "A spoon"]}),
    ("embeds", "/embedding", {"content": "Paris"}),  # llama-server with no pooling
]


def scoring_work(api: Api) -> str | None:
    """For a server that will not generate: "embeds" or "reranks" if it does that, and otherwise None."""
    for work, path, body in _SCORING_REQUESTS:
        reply = read_reply(path, api.post_one(path, named(api, body), timeout_s=60))
        if reply.error is None:
            return work
        if reply.status == 0:
            break
    return None


def named(api: Api, body: Body) -> Body:
    """With the served model's name, unless the body gives one."""
    name = api.serving.model_name
    return {"model": name} | body if name else body
