import json
import subprocess
import time
import urllib.error
import urllib.request
from dataclasses import replace

import pytest

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command, Prompt, Speculation
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.options import Catalog
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import HttpReply
from tests.support import llama, parts

ENGINE = ENGINES["llamacpp"]


@pytest.fixture
def real(capture):
    return capture("llamacpp-b9222")


def inspect(real, name, flags, log=True):
    requested = ENGINE.requested(Command(["llama-server", *flags.split()], {}), {})
    serving = ENGINE.serving(real.session(name), real.text(f"{name}.log") if log else "", requested)
    return serving, ENGINE.overridden(requested, serving)


@pytest.mark.parametrize("log", [True, False])
def test_a_drafting_server_is_read_with_or_without_its_log(real, log):
    flags = "-m target.gguf -md draft.gguf --spec-draft-n-max 4 --spec-draft-p-min 0 -c 2048 -np 1 -t 1"
    serving, overridden = inspect(real, "draft", flags, log)
    assert serving.speculation == Speculation(
        active=True, method="draft", draft_path="draft.gguf", depth=4, topk=1, min_probability=0
    )
    assert (serving.context_length, serving.threads, serving.kv_cache_type, overridden) == (
        2048,
        1,
        "f16",
        {},
    )


def test_what_is_known_only_from_the_request_is_never_an_override(real):
    serving, _ = inspect(real, "draft", "-md draft.gguf")
    assert (serving.speculation.depth, serving.speculation.min_probability) == (16, 0.75)
    assert ENGINE.overridden({"--spec-draft-n-max": 2, "--rope-freq-base": 5, "-t": 2}, serving) == {
        "--threads": 1
    }


@pytest.mark.parametrize(
    ("name", "flags", "active", "overridden"),
    [
        ("vocabulary-mismatch", "-md other.gguf --spec-type draft-simple", False, {"--spec-type": "none"}),
        ("type-without-draft", "--spec-type draft-simple -c 2048", False, {"--spec-type": "none"}),
        ("eagle3-fallback", "-md draft.gguf --spec-type draft-eagle3", True, {"--spec-type": "draft-simple"}),
        ("nothing-drafted", "-md draft.gguf --spec-type none", True, {"--spec-type": "draft-simple"}),
        ("no-draft", "-c 16384", False, {"--ctx-size": 8192}),
    ],
)
def test_silent_overrides_are_reported(real, name, flags, active, overridden):
    serving, found = inspect(real, name, flags)
    assert (serving.speculation.active, found) == (active, overridden)


def test_a_verbose_log_gives_the_targets_rope_and_cache(real):
    serving, overridden = inspect(real, "verbose", "-c 1000 -np 2 --rope-freq-base 2000 -ctk q8_0")
    assert (serving.effective["rope_freq_base"], serving.kv_cache_type) == (2000, "q8_0/f16")
    assert (serving.context_length, serving.effective["ctx_size"], overridden) == (512, 1024, {})


def test_a_later_build_has_no_known_defaults_but_may_log_its_own(real):
    def get(route):
        reply = real.session("draft")(route)
        return replace(reply, text=reply.text.replace('"b1-', '"b9900-'))

    assert ENGINE.serving(get, "", {"--spec-draft-model": "d"}).speculation.depth is None
    logged = ENGINE.serving(get, "init: - n_max=3, n_min=0, p_min=0.100000", {"--spec-draft-model": "d"})
    assert (logged.speculation.depth, logged.speculation.min_probability) == (3, 0.1)


def test_counts_agree_with_the_servers_own_statistics(real):
    chat, raw = (ENGINE.generation(real.session("draft")(name)) for name in ("chat", "raw"))
    assert "#gen drafts = 4, #acc drafts = 4, #gen tokens = 13, #acc tokens = 11" in real.text("draft.log")
    assert chat.drafting == Drafting(accepted=11, steps=4, proposed=13, by_position=[4, 3, 2, 2])
    assert raw.drafting == Drafting(accepted=9, steps=6, proposed=24, by_position=[5, 2, 1, 1])
    assert (raw.text[:7], raw.tokens, raw.prompt_tokens, raw.cached_tokens) == (" Paris.", 16, 5, 0)
    assert ENGINE.logged_accept_lengths(real.text("draft.log")) == [3.75, 2.5]


def test_drafting_nothing_is_a_length_of_one_and_having_no_draft_is_none(real):
    assert ENGINE.generation(real.session("nothing-drafted")("chat")).drafting == Drafting(0, 15, 0, [])
    assert ENGINE.logged_accept_lengths(real.text("nothing-drafted.log")) == [1, 1]
    assert ENGINE.generation(real.session("no-draft")("chat")).drafting is None
    assert ENGINE.logged_accept_lengths(real.text("no-draft.log")) == []


def test_counters_fall_back_to_the_slots(real):
    assert ENGINE.load(lambda route: real.session("draft")(f"after{route}")) == Load(
        running=0, waiting=0, generated_tokens=32
    )
    assert ENGINE.load(real.session("no-draft")) == Load(running=0)


def test_a_failed_generation_gives_the_servers_words(real):
    good = real.session("draft")("chat")
    failures = {
        "exceeds the available context size": real.session("draft")("overlong"),
        "ended before": replace(good, events=good.events[:5]),
        "slot died": replace(good, events=[*good.events[:5], (9, '{"error": {"message": "slot died"}}')]),
        "did not answer: refused": HttpReply(0, "refused", [], 0, 0),
        "Bad Gateway": HttpReply(502, "<h1>Bad Gateway</h1>", [], 0, 0),
    }
    for words, reply in failures.items():
        with pytest.raises(ToolError, match=words):
            ENGINE.generation(reply)


def send(server, key, route, body=None):
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    request = urllib.request.Request(server.url + route, body and json.dumps(body).encode(), headers)
    began = time.monotonic()
    try:
        reply = llama.direct.open(request)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        lines = [(time.monotonic() - began, line.decode()) for line in reply]
    events = [(seconds, line[6:]) for seconds, line in lines if line.startswith("data: ")]
    return HttpReply(reply.status, "" if events else "".join(line for _, line in lines), events, 0, 0)


@pytest.mark.slow
@pytest.mark.engine
def test_the_built_in_table_agrees_with_the_real_help():
    printed = subprocess.run([parts.llama_server(), ENGINE.help_flag], capture_output=True, text=True)
    installed = Catalog(ENGINE.syntax, printed.stdout).installed
    for ours in ENGINE.syntax.options:
        theirs = installed[ours.main]
        assert (set(ours.spellings), ours.words, ours.env) == (
            set(theirs.spellings),
            theirs.words,
            theirs.env,
        )
        assert bool(ours.removed) == bool(theirs.removed)


@pytest.mark.slow
@pytest.mark.engine
def test_an_edited_command_is_what_the_real_server_runs(tmp_path):
    flags = [*llama.model_flags("135M", draft="135M"), "--api-key", "first,second"]
    command = Command(["llama-server", *flags], {"LLAMA_ARG_DRAFT_MAX": "8"})
    command = ENGINE.edit(
        command, {"--spec-draft-n-max": 2, "--draft-p-min": 0, "--ctx-size": 512}, ["--draft-max"], None
    )
    requested = ENGINE.requested(command, {})
    key = ENGINE.api_key(requested, command.env)
    with llama.llama_server(tmp_path, *command.argv[1:], env=command.env) as server:
        serving = ENGINE.serving(lambda route: send(server, key, route), server.log.read_text(), requested)
        prompt = Prompt("Name three rivers.", max_tokens=10)
        first, again, reused = (
            ENGINE.generation(send(server, key, *ENGINE.request(replace(prompt, reuse_cache=reuse), serving)))
            for reuse in (False, False, True)
        )
        log = server.log.read_text()
    assert ENGINE.ready_line in log
    assert (serving.context_length, serving.speculation.active, ENGINE.overridden(requested, serving)) == (
        512,
        True,
        {},
    )
    assert len(first.drafting.by_position) == serving.speculation.depth == 2
    assert sum(first.drafting.by_position) == first.drafting.accepted > 0
    assert ENGINE.logged_accept_lengths(log)[0] == 1 + first.drafting.accepted / first.drafting.steps
    assert again.cached_tokens == 0 < reused.cached_tokens
    assert 0 < first.first_token_s < first.last_token_s
