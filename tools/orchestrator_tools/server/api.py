"""Talks to the server. Requests are made and timed on the host.

A server with several models is seen as if it had only the one that the run is about.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.engines.activity import WORK_ROUTE
from orchestrator_tools.engines.base import Generation, Prompt, Serving
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.routes import GENERATING
from orchestrator_tools.engines.served import MODELS, ServedModel
from orchestrator_tools.errors import UserError
from orchestrator_tools.host.values import HttpReply, HttpRequest
from orchestrator_tools.server import by_url, served_model
from orchestrator_tools.server.launch import keys_in_file
from orchestrator_tools.server.logs import read_log
from orchestrator_tools.server.traffic_notes import notes_on
from orchestrator_tools.values.server import Server

GENERATION_TIMEOUT_S = 600
MODEL_FLAGS = ("--model", "--model-path")


def url_host(address: str) -> str:
    """How its own host reaches a socket that is bound to this address."""
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"[{address}]" if ":" in address else address


class Api:
    def __init__(self, context: Context, server: Server) -> None:
        self.context, self.server, self.engine = context, server, server.launch.adapter
        self.requested = server.launch.requested()
        address = server.listener.address if server.listener else "0.0.0.0"
        scheme = "https" if self.engine.traits.tls_flag in self.requested else "http"
        port = server.listener.port if server.listener else server.launch.port
        self.base_url = context.site.url or f"{scheme}://{url_host(address)}:{port}"

    @classmethod
    def of_running_server(cls, context: Context) -> "Api":
        server = context.server()
        if server.listener is None:
            raise UserError(
                f"No server listens on port {server.launch.port}. Start it first. "
                "If it will not start, run the startup_failure playbook."
            )
        return cls(context, server)

    @cached_property
    def headers(self) -> dict[str, str]:
        if self.context.site.url:
            return by_url.key_header(self.context.site)
        launch = self.server.launch
        key = launch.api_key() or next(iter(keys_in_file(self.context, launch)), None)
        return {"Authorization": f"Bearer {key}"} if key else {}

    @cached_property
    def models(self) -> list[ServedModel]:
        """A launch that names its model has no other, so it is asked only about --served-model."""
        if not self.context.site.served_model and any(flag in self.requested for flag in MODEL_FLAGS):
            return []
        return self.list_models()

    def list_models(self) -> list[ServedModel]:
        return self.engine.models(self._get)

    @property
    def model(self) -> ServedModel | None:
        """The one to ask, where there is a choice. A NoModelError if none may be."""
        return served_model.choose(self.context, self.models)

    @property
    def _model_if_any(self) -> ServedModel | None:
        """What only reads can do without one."""
        try:
            return self.model
        except served_model.NoModelError:
            return None

    @property
    def loads_on_demand(self) -> bool:
        return any(model.on_demand for model in self.models)

    def get(self, route: str) -> HttpReply:
        is_of_the_whole_server = route == self.engine.passive_route and route != MODELS
        if is_of_the_whole_server or (model := self._model_if_any) is None:
            return self._get(route)
        if route != MODELS:
            return self._get(self.engine.route_to(model, route))
        reply = self._get(route)
        if reply.status != 200 or len(self.models) == 1:
            return reply
        return replace(reply, text=json.dumps({"data": [model.card]}))

    def _get(self, route: str) -> HttpReply:
        if self.server.listener is None:  # whatever answers on that port is someone else's
            return HttpReply(0, "the server is not listening", [], 0, 0)
        if self.server.process and self.server.process.stopped:  # no need to wait for that
            return HttpReply(0, "timed out: a signal has stopped the server", [], 0, 0)
        return self.context.host.http([HttpRequest(self.base_url + route, None, self.headers, 15)])[0]

    def answers(self) -> bool:
        """A server that does not is as good as down, and has nothing to lose by a restart."""
        return self.get(self.engine.passive_route).status == 200

    @cached_property
    def log(self) -> str | None:
        """What the latest start has logged."""
        log = read_log(self.context, self.server)
        if log is None:
            return None
        model = self._model_if_any
        return self.engine.latest_start(self.engine.log_of(model, log) if model else log)

    @cached_property
    def serving(self) -> Serving:
        model = self.model
        flags = self.requested | self.engine.flags_of(model) if model else self.requested
        serving = self.engine.serving(self.get, self.log or "", flags)
        if model:
            serving.model_name = self.engine.name_in_requests(
                model, self.context.site.served_model or model.name
            )
        return serving

    def load(self) -> Load:
        return self.engine.load(self.get)

    def others_in_flight(self) -> int | None:
        """At this instant. To judge whether the server is in use, ask `traffic.look`."""
        if not (first := self.load().in_flight):
            return first
        self.context.sleep(0.3)  # an engine may still count a request that has just been answered
        return self.load().in_flight

    def post(
        self,
        requests: Sequence[tuple[str, Any]],
        concurrency: int = 1,
        timeout_s: float = GENERATION_TIMEOUT_S,
    ) -> list[HttpReply]:
        """Each request is a route and a body."""
        made = [HttpRequest(self.base_url + route, body, self.headers, timeout_s) for route, body in requests]
        return self.exchange(made, concurrency)

    def post_one(self, route: str, body: Any, timeout_s: float = GENERATION_TIMEOUT_S) -> HttpReply:
        return self.post([(route, body)], timeout_s=timeout_s)[0]

    def post_as_given(self, route: str, body: Any, timeout_s: float) -> HttpReply:
        """For a request of the user's. Ours lose the fields that the engine is not known to take."""
        return self.exchange([HttpRequest(self.base_url + route, body, self.headers, timeout_s)], 1, True)[0]

    def exchange(
        self, requests: Sequence[HttpRequest], concurrency: int = 1, as_given: bool = False
    ) -> list[HttpReply]:
        """All the work that we ask of the server goes through here, so that it is not taken for traffic."""
        if self.loads_on_demand:  # somebody else's request may have evicted ours since we last looked
            self.models = self.list_models() or self.models
        replies = self.context.host.http([self._addressed(each, as_given) for each in requests], concurrency)
        statuses = [
            reply.status
            for request, reply in zip(requests, replies, strict=True)
            if re.match(WORK_ROUTE, request.url.removeprefix(self.base_url))
        ]
        with notes_on(self.context, self.server) as notes:
            notes.ours += statuses.count(200)
            notes.unanswered += statuses.count(0)
            notes.refused += len(statuses) - statuses.count(200) - statuses.count(0)
        return replies

    def _addressed(self, request: HttpRequest, as_given: bool) -> HttpRequest:
        """To the run's model, unless its body names another that is loaded."""
        route, body = request.url.removeprefix(self.base_url), request.body
        if (model := self.model) is None or not isinstance(body, dict):
            return request
        body = body | {"model": body.get("model") or self.serving.model_name}
        served_model.require_loaded(str(body["model"]), self.models)
        if route in GENERATING and not as_given:
            body = self.engine.sendable(body)
        if request.url.startswith(self.base_url):
            request = replace(request, url=self.base_url + self.engine.route_to(model, route))
        return replace(request, body=body)

    def send(self, prompts: list[Prompt], concurrency: int = 1) -> list[HttpReply]:
        return self.post([self.engine.request(prompt, self.serving) for prompt in prompts], concurrency)

    def generate(self, prompts: list[Prompt], concurrency: int = 1) -> list[Generation]:
        return [self.engine.generation(reply) for reply in self.send(prompts, concurrency)]
