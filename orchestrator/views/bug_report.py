"""What an engine's maintainers ask for first, as Markdown, from a run's record alone."""

import json
import re
import shlex
from typing import Any

from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import REGRESSION
from orchestrator.transcript.client_cuts import cut_event
from orchestrator.transcript.redaction import MASK
from orchestrator.views import anonymity, builds
from orchestrator.views.explanation import ENGINE_NAMES
from orchestrator.views.launches import launch_as_found
from orchestrator.views.summary import summarize
from orchestrator.views.text import one_line, printable
from orchestrator_tools.logs.client_text import without_client_text
from orchestrator_tools.measures.answers.probe import OWN_QUESTION, answers

Result = dict[str, Any]
UNKNOWN = "not recorded"
OWN_TEXT = (
    "**This request holds the reporter's own prompt text, because it is the reproducer.** "
    "All other prompt text is left out."
)
OWN_COMMAND = "**This is the reporter's own command, with any text in it, because it is the reproducer.**"
NOT_SHRUNK = "Its text is left out, since the request was not shrunk to see whether that matters."


def bug_report(state: State) -> str:
    record = _Record(state)
    above = [_title(record), *_environment(record), *_builds(state), *_launch(record)]
    below = [*_error(record), *_tried(state)]
    prompts = list(anonymity.prose_in([event.call.args for event in record.probes] + [state.started.vars]))
    parts = [
        anonymity.without_prompts("\n\n".join(above), prompts),
        *_request(record),
        anonymity.without_prompts("\n\n".join(below), prompts),
        "Secrets, host names and home folders are masked, and clients' text is cut from the log.",
    ]
    text = anonymity.without_places("\n\n".join(parts), *record.places())
    # A mask's digits tell one secret from another, which is of use only inside the run.
    return printable(MASK.sub("[secret]", text)) + "\n"


class _Record:
    def __init__(self, state: State) -> None:
        self.state = state
        # It is made to be published, so it does not rely on the version that wrote the record.
        self.events = [
            type(each).model_validate(cut_event(each.model_dump())) for each in state.events.values()
        ]
        self.probes = [event for event in self.events if isinstance(event, e.Probed | e.Measured)]
        self.failures = [event for event in self.probes if (event.result or {}).get("failure")]
        self.failure: Result = (self.failures[0].result or {}) if self.failures else {}
        self.server = self.first("server_inspect")
        self.death: Result = self.failure.get("death") or self.first("crash_diagnose")

    def first(self, tool: str) -> Result:
        return next((event.result for event in self.probes if event.call.tool == tool and event.result), {})

    @property
    def error(self) -> Result:
        starts = (event.check.result for event in self.events if isinstance(event, e.Verified))
        found = [self.death.get("error"), self.first("start_diagnose").get("error")]
        found += [result.get("error") for result in starts if self.state.case.is_start]
        return next(filter(None, [*found, self.death.get("earlier_error")]), {})

    def failing_launches(self) -> list[str]:
        """The launch as found, and each other under which the same failure was seen."""
        code = self.failure.get("failure") or self.error.get("failure")
        as_found = launch_as_found(self.state)
        current = as_found.line if as_found else self.server.get("command")
        found = [current]
        for event in self.events:
            if isinstance(event, e.Verified | e.Undone) and self.state.changes[event.change].is_restart:
                current = event.check.result.get("command") or event.check.result.get("failed_command")
                if code and event.check.result.get("failure") == code:
                    found.append(current)
            elif isinstance(event, e.Measured) and code and (event.result or {}).get("failure") == code:
                found.append(current)
        return [launch for launch in found if launch]

    def places(self) -> tuple[list[str], list[str], list[str]]:
        """Host names, home folders and user names."""
        login, _, host = str(self.state.started.target.get("host") or "").rpartition("@")
        home, is_in_home, _ = str(self.server.get("state_dir") or "").partition("/.local/state/")
        hosts = [host.partition(":")[0], self.death.get("hostname") or ""]
        return hosts, [home] if is_in_home else [], [login, self.server.get("user") or ""]


def _title(record: _Record) -> str:
    engine = record.server.get("engine") or record.death.get("engine") or ""
    failure = record.failure.get("evidence") or record.failure.get("error") or record.failure.get("failure")
    hang = "it hangs, and does no work" if record.failure.get("state") == "stuck" else None
    what = hang or record.error.get("line") or failure or record.state.case.title or "a report"
    if found := builds.regression_of(record.state):
        what = f"a regression since {found.versions.get(found.last_good, found.last_good)}: {what}"
    return f"# {ENGINE_NAMES.get(engine, 'Server')}: {_inline(one_line(str(what), 120))}"


def _environment(record: _Record) -> list[str]:
    server = record.server
    packages = record.first("host_inspect").get("packages") or {}
    cards = record.death.get("gpus") or record.first("gpu_inspect").get("gpus") or []
    kinds = [f"{card['name']}, driver {card.get('driver') or 'unknown'}" for card in cards]
    was_looked_for = bool(record.death or record.first("gpu_inspect"))
    rows = {
        "Version": server.get("version") or packages.get(str(server.get("engine"))) or UNKNOWN,
        "Packages": ", ".join(f"{name} {version}" for name, version in packages.items()),
        "GPU and driver": "; ".join(f"{kinds.count(kind)} x {kind}" for kind in dict.fromkeys(kinds))
        or ("nvidia-smi shows none" if was_looked_for else UNKNOWN),
        "Model": server.get("model_path") or "as the launch names it",
        "Model class": server.get("model_class"),
        "Draft": (server.get("speculation") or {}).get("draft_path"),
    }
    return [
        "## Environment",
        "\n".join(f"- {name}: {_inline(str(text))}" for name, text in rows.items() if text),
    ]


def _builds(state: State) -> list[str]:
    if (found := builds.regression_of(state)) is None:
        return []
    rows = {
        "Last good": builds.named(found, found.last_good),
        "First bad": builds.named(found, found.first_bad),
        "Still bad": builds.named(found, found.running) if found.running != found.first_bad else "",
        "Between them, and not judged": ", ".join(found.skipped),
        "What differs between the two": "; ".join(found.changes),
    }
    return ["## Builds", "\n".join(f"- {name}: {_inline(text)}" for name, text in rows.items() if text)]


def _launch(record: _Record) -> list[str]:
    launches = record.failing_launches()
    if not launches:
        return []
    shortest = min(launches, key=lambda launch: len(launch.split()))
    own = record.server.get("env") or {}
    variables = [f"{name}={shlex.quote(value)}" for name, value in own.items() if name not in shortest]
    words = (
        "The launch as it was found:"
        if shortest == launches[0]
        else "The shortest launch that was seen to fail:"
    )
    return ["## To reproduce", words, _block(shortest, "sh")] + (
        ["The first launch also had these variables:", _block("\n".join(variables), "sh")]
        if variables
        else []
    )


def _request(record: _Record) -> list[str]:
    """The only part that may hold text of the user's, and then it says so."""
    results = [event.result or {} for event in record.failures]
    shrunk = [result["smallest_request"] for result in results if result.get("smallest_request")]
    asked = record.failures[0].call.args if record.failures else {}
    request = min(shrunk, key=lambda each: len(json.dumps(each))) if shrunk else asked
    if not request.get("body"):
        trigger = record.failure.get("trigger")
        if "command" in asked:
            return ["The check that fails:", _block(str(asked["command"]), "sh"), OWN_COMMAND]
        return [f"It fails after {trigger}."] if trigger else []
    port = record.server.get("port") or record.death.get("port") or "PORT"
    bare = anonymity.without_text(request["body"])
    is_the_reproducer = bool(shrunk or builds.regression_of(record.state))
    body = json.dumps(request["body"] if is_the_reproducer else bare, indent=2, ensure_ascii=False)
    curl = f"curl http://localhost:{port}{request['path']} -H 'Content-Type: application/json' -d "
    words = "The smallest request that was seen to fail:" if shrunk else "The request that fails:"
    is_generated = asked.get("load") and not (asked.get("body") or asked.get("prompts"))
    notice = (
        [] if is_generated or bare == request["body"] else [OWN_TEXT if is_the_reproducer else NOT_SHRUNK]
    )
    if is_the_reproducer and asked.get("expect"):
        notice = ["Its reply should match:", _block(str(asked["expect"])), *notice]
    return [words, _block(curl + shlex.quote(body), "sh"), *notice]


def _error(record: _Record) -> list[str]:
    error, failure, parts = record.error, record.failure, []
    if said := failure.get("evidence") or failure.get("error") or failure.get("failure"):
        parts += [_block(str(said))] if said != error.get("line") else []
    if error:
        place = [
            f"in {error['frame']}" if error.get("frame") else "",
            f"on {error['rank']}" if error.get("rank") else "",
        ]
        parts += [_inline(" ".join(["The root error", *filter(None, place)])) + ":"]
        parts += [_block(error.get("traceback") or error["line"])]
    if stacks := failure.get("stacks"):
        parts += ["Each process's stack, before any restart:", _block(stacks)]
    if kernel := record.death.get("kernel"):
        parts += ["The kernel's messages:", _block("\n".join(kernel))]
    return ["## What happens", *(parts or ["The run recorded no error."])]


def _tried(state: State) -> list[str]:
    lines = []
    for each in summarize(state).hypotheses:
        if each.status == "confirmed" and each.id == REGRESSION:
            lines += [f"Workaround: {each.remedy}", each.reason]
        elif each.status == "confirmed" and each.culprit:
            lines.append(f"Workaround: the failure goes without {each.culprit}. {each.reason}")
        elif each.cause or each.status in ("confirmed", "inconclusive") or each.table or each.cleared:
            lines.append(f"{each.claim} ({each.status.replace('_', ' ')}) {each.reason}")
        if each.cleared:
            lines.append(f"It fails all the same without: {', '.join(each.cleared)}.")
    lines = [without_client_text(_without_own_questions(state, line)) for line in lines]
    listed = "\n".join(f"- {_inline(one_line(line, 600))}" for line in lines)
    return ["## What was tried", listed or "No change to the launch was tried."]


def _without_own_questions(state: State, text: str) -> str:
    """The evidence about a question of the user's quotes the answer that it expects, and the reply."""
    for event in state.events.values():
        if not (isinstance(event, e.Probed | e.Measured) and event.call.tool == answers.name):
            continue
        for check, evidence in (event.result or {}).get("evidence", {}).items():
            if check.startswith(OWN_QUESTION):
                spaced_anyhow = r"\s+".join(map(re.escape, evidence.split()))
                text = re.sub(spaced_anyhow, f"Your {check} is left out.", text)
    return text


def _block(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def _inline(text: str) -> str:
    """Neither markup, nor a mention that would notify somebody."""
    return re.sub(r"[\\`*<>]|\](?=\()", r"\\\g<0>", text).replace("@", "&#64;")
