"""Runs the host's `kubectl`, and keeps a port forwarded to a pod."""

import json
import re
import shlex
from dataclasses import dataclass
from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError, UserError

Resource = dict[str, Any]

# The forward keeps this command's stderr open, so the agent ends it when it ends itself.
_FORWARD = '{ "$@" & } | { read -r line; echo "$line"; exec 3<&0; cat <&3 >/dev/null & }'
_BIND = (
    "import socket as s, sys; t = s.socket(); t.setsockopt(s.SOL_SOCKET, s.SO_REUSEADDR, 1); "
    "t.bind(('127.0.0.1', int(sys.argv[1])))"
)


@dataclass(frozen=True)
class Kubectl:
    context: Context
    cluster: str  # the kubectl context, fixed when the run began; empty inside a pod
    namespace: str

    @classmethod
    def current(cls, context: Context, namespace: str) -> "Kubectl":
        done = context.outer_host.run(["kubectl", "config", "view", "--minify", "--output=json"])
        if done.code == 127:
            raise UserError("--kube needs `kubectl` on the machine that --host or --local names.")
        chosen = (json.loads(done.stdout).get("contexts") or [{}])[0] if done.code == 0 else {}
        default = chosen.get("context", {}).get("namespace", "default")
        return cls(context, chosen.get("name", ""), namespace or default)

    @property
    def command(self) -> list[str]:
        return ["kubectl", f"--context={self.cluster}", f"--namespace={self.namespace}"]

    def run(self, *words: str, given: Any = None, timeout_s: float = 60) -> str:
        done = self.context.outer_host.run(
            [*self.command, *words],
            stdin=b"" if given is None else json.dumps(given).encode(),
            timeout_s=timeout_s,
            limit=32 << 20,
            repeatable=given is None,
        )
        if done.code != 0:
            raise ToolError(f"`kubectl {words[0]}` failed: {done.stderr.strip()[-400:] or 'no answer'}.")
        return done.stdout

    def get(self, *words: str) -> Resource:
        return dict(json.loads(self.run("get", *words, "--output=json")))

    def metadata(self, resource: str) -> Resource | None:
        """With who last wrote which field, and when. None if there is no such resource."""
        only = ["--ignore-not-found", "--show-managed-fields", "--output=jsonpath={.metadata}"]
        printed = self.run("get", resource, *only)
        return dict(json.loads(printed)) if printed.strip() else None

    def items(self, *words: str) -> list[Resource]:
        return list(self.get(*words)["items"])

    def items_if_allowed(self, *words: str) -> list[Resource] | None:
        done = self.context.outer_host.run([*self.command, "get", *words, "--output=json"], limit=32 << 20)
        return list(json.loads(done.stdout)["items"]) if done.code == 0 else None

    def may(self, verb: str, what: str) -> bool:
        def ask() -> bool:
            return self.context.outer_host.run([*self.command, "auth", "can-i", verb, what]).code == 0

        return self.context.memory.recall(("can-i", verb, what), ask)

    def forward(self, pod: str, port: int) -> int | None:
        """A loopback port on the host that leads to the pod's. kubectl exits whenever the pod refuses one."""
        memory, key = self.context.memory, ("forward", pod, port)

        def begin() -> int | None:
            command = [*self.command, "port-forward", "--address=127.0.0.1", f"pod/{pod}", f":{port}"]
            done = self.context.outer_host.run(f"set -- {shlex.join(command)}; {_FORWARD}", timeout_s=30)
            found = re.search(r"127\.0\.0\.1:(\d+)", done.stdout)
            if not found and not self.may("create", "pods/portforward"):
                raise UserError(f"The server is reached by `kubectl port-forward`: {done.stderr.strip()}")
            return int(found[1]) if found else None

        known = memory.values.get(key)
        if not (known and self._listens(known)):
            memory.values.pop(key, None)
        return memory.recall(key, begin)

    def _listens(self, port: int) -> bool:
        """Asked by binding: a connection would be passed on to the pod."""
        outer_host = self.context.outer_host
        return outer_host.run([outer_host.identity.python, "-I", "-S", "-c", _BIND, str(port)]).code != 0


def name_of(resource: Resource) -> str:
    return str(resource["metadata"]["name"])


def is_leaving(pod: Resource) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def selector_of(workload: Resource) -> str:
    selector = workload["spec"].get("selector") or {}
    terms = [f"{name}={value}" for name, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", []):
        key, values = term["key"], ",".join(term.get("values", []))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return ",".join(terms)
