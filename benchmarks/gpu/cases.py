"""The rig's cases, each with its answer key. A case takes a folder and a port, and yields its marks."""

import time
from contextlib import contextmanager

from benchmarks.gpu import planting
from benchmarks.gpu.planting import Checkout, model_copy, neighbour, wrapped_target
from benchmarks.gpu.score import Key, check_up, investigate, product
from benchmarks.gpu.servers import DRAFT, Sglang, Vllm, sglang_draft, vllm_draft
from orchestrator.lab.checkout import git

CASES = {}
# These need a quiet machine, or the card to themselves.
ALONE = ("graphs_off", "slow_commit", "neighbours", "fraction_low", "fraction_high", "gpu_held")
FIXED, DIAGNOSED = ("fixed",), ("diagnosed",)
HEALTHY = Key(("healthy",), most_restarts=0)
AS_EAGLE, CAPPED, LAYERS, METHODS = (
    "eagle3-run-as-eagle",
    "draft-capped",
    "wrong-aux-layers",
    "missing-eagle3-methods",
)
LAYER_IDS = "eagle_aux_hidden_state_layer_ids"
SPEED_ASIDE = ("--var", "max_slowdown=1")  # other cases share the machine, so speed says nothing
NO_METHOD = ("models/llama.py", "def set_eagle3_layers_to_capture(", "def unused(")


def case(function):
    CASES[function.__name__] = function
    return function


@contextmanager
def running(server):
    try:
        # Servers that start together may draw the same inner port.
        if not (server.start() or ("EADDRINUSE" in server.tail() and server.start())):
            raise RuntimeError(f"The server did not start:\n{server.tail()}")
        yield server
    finally:
        server.stop()


def accept_length(server, key, *words):
    with running(server):
        yield investigate(server, "low_accept_length", key, *SPEED_ASIDE, *words)


def failed_start(server, key):
    try:
        if server.start():
            raise RuntimeError("The server started, so there is nothing to debug.")
        time.sleep(2)  # its children are still going
        launch = ["--launch", server.launch, "--cwd", server.folder, "--log", server.log]
        yield investigate(server, "startup_failure", key, *launch)
    finally:
        server.stop()


def nothing_wrong(server):
    with running(server):
        yield investigate(server, "low_accept_length", HEALTHY, *SPEED_ASIDE)
        yield investigate(server, "startup_failure", HEALTHY, label="start")
        local = ["--local", "--port", server.port]
        yield check_up(server, "doctor", *local)
        url = f"http://127.0.0.1:{server.port}"
        yield check_up(server, "doctor-url", "--url", url)
        with planting.clients(server, 2):
            yield check_up(server, "doctor-busy", *local, busy=True)


def with_layers(folder, ids):
    return sglang_draft(draft=model_copy(folder, eagle_config={LAYER_IDS: ids}))


# SGLang: accept length. The draft was trained on the inputs of layers 2, 6 and 9, which SGLang calls 1, 5, 8.


@case
def healthy(folder, port):
    return nothing_wrong(Sglang(folder, port, sglang_draft(), prefill_graphs=True))


@case
def tree(folder, port):
    return accept_length(Sglang(folder, port, sglang_draft(topk=4, tokens=8)), HEALTHY)


@case
def as_eagle(folder, port):
    with running(Sglang(folder, port, sglang_draft("EAGLE"))) as server:
        key = Key(FIXED, (AS_EAGLE,), most_restarts=1)
        mark = investigate(server, "low_accept_length", key, *SPEED_ASIDE)
        status, _ = product(server, "undo", "undo", "last")
        if status or not (figures := server.measure()) or figures["accept_length"] > 1.2:
            mark.wrong.append("undo did not bring the first launch back")
        yield mark


@case
def capped(folder, port):
    server = Sglang(folder, port, sglang_draft(steps=1, tokens=8))
    return accept_length(server, Key(FIXED, (CAPPED,), most_restarts=1))


@case
def two_faults(folder, port):
    server = Sglang(folder, port, sglang_draft("EAGLE", steps=1, tokens=8), prefill_graphs=True)
    return accept_length(server, Key(FIXED, (AS_EAGLE, CAPPED), most_restarts=2))


@case
def layers_off_by_one(folder, port):
    key = Key(("fixed", "diagnosed", "unexplained", "healthy"), leads=(LAYERS,))
    return accept_length(Sglang(folder, port, with_layers(folder, [2, 6, 9])), key)


@case
def layers_told(folder, port):
    server, key = (
        Sglang(folder, port, with_layers(folder, [2, 6, 9])),
        Key(FIXED, (LAYERS,), says="[1, 5, 8]"),
    )
    return accept_length(server, key, "--var", "trained_layers=2,6,9")


@case
def layers_far_off(folder, port):
    key = Key(FIXED, (LAYERS,), says="[1, 5, 8]", most_restarts=3)
    return accept_length(Sglang(folder, port, with_layers(folder, [0, 1, 2])), key)


@case
def no_d2t(folder, port):
    flags = sglang_draft(draft=model_copy(folder, without=("d2t", "t2d")))
    return accept_length(Sglang(folder, port, flags), Key(DIAGNOSED, ("vocabulary-mismatch",)))


@case
def no_lm_head(folder, port):
    flags = sglang_draft(draft=model_copy(folder, without=("lm_head.weight",)))
    return accept_length(Sglang(folder, port, flags), Key(DIAGNOSED, ("draft-weights-broken",)))


@case
def no_method(folder, port):
    server = Sglang(folder, port, sglang_draft("EAGLE"), env=Checkout(folder).edit(*NO_METHOD).env)
    return accept_length(server, Key(FIXED, (METHODS,), (AS_EAGLE,), most_restarts=1))


@case
def same_layer(folder, port):
    old, new = (
        "return hidden_states, aux_hidden_states\n",
        "return hidden_states, [aux_hidden_states[-1]] * 3\n",
    )
    server = Sglang(folder, port, sglang_draft(), env=Checkout(folder).edit("models/llama.py", old, new).env)
    return accept_length(server, Key(FIXED + DIAGNOSED, ("wrong-hidden-states",), ("local-edit",)))


@case
def draft_not_named(folder, port):
    server = Sglang(folder, port, f"--speculative-draft-model-path {DRAFT}")
    return accept_length(server, Key(FIXED, ("speculation-off",), most_restarts=1))


@case
def wrapper_healthy(folder, port):
    options = wrapped_target(folder, method_is_dead=False)
    return accept_length(Sglang(folder, port, sglang_draft(), **options), HEALTHY)


@case
def wrapper_dead_method(folder, port):
    options = wrapped_target(folder, method_is_dead=True)
    server = Sglang(folder, port, sglang_draft("EAGLE"), **options)
    return accept_length(server, Key(FIXED, (METHODS,), (AS_EAGLE,), most_restarts=1))


@case
def hot_traffic(folder, port):
    with running(Sglang(folder, port, sglang_draft())) as server:
        for _ in range(2):
            server.measure(temperature=2.5)  # hot enough to derail a target that knows its passages well
        key = Key(("diagnosed", "unexplained"), leads=("traffic-unlike-training",), most_restarts=0)
        yield investigate(server, "low_accept_length", key, *SPEED_ASIDE)


# SGLang: speed.


def warm_speed(server):
    server.measure()  # a server's first requests may compile kernels
    return server.measure()["tok_s"]


@case
def graphs_off(folder, port):
    flags = f"{sglang_draft()} --disable-decode-cuda-graph"
    with running(Sglang(folder, port, flags)) as server:
        baseline = f"baseline={1.5 * warm_speed(server)}"
        yield investigate(server, "throughput_regression", Key(FIXED, ("graphs-off",)), "--var", baseline)


@case
def slow_commit(folder, port):
    """Four commits were pulled, and the third stalls each step."""
    checkout, step = Checkout(folder), '        """Run a batch."""\n'
    good = git(checkout.root, "rev-parse", "HEAD")
    edits = [
        ("models/qwen2.py", "", "# Tidied.\n"),
        ("models/llama.py", "", "# Tidied.\n"),
        ("managers/scheduler.py", step, f"{step}        time.sleep(0.012)\n"),
        ("models/gemma.py", "", "# Tidied.\n"),
    ]
    for number, edit in enumerate(edits, start=1):
        git(checkout.edit(*edit).root, "commit", "--all", "--message", f"Change {number}")
    with running(Sglang(folder, port, sglang_draft(), env=checkout.env)) as server:
        known = ["--var", f"good={good}", "--var", f"baseline={2 * warm_speed(server)}"]
        key = Key(FIXED + DIAGNOSED, ("slow-commit",), says="Change 3")
        yield investigate(server, "throughput_regression", key, *known)


@case
def neighbours(folder, port):
    """An earlier run gives the baseline. The same process is then measured beside two neighbours."""
    with running(Sglang(folder, port, sglang_draft())) as server:
        yield investigate(server, "low_accept_length", HEALTHY, label="reference")
        with neighbour(planting.IDLE):
            no_regression = Key(("healthy", "unexplained"), most_restarts=0)
            yield investigate(server, "throughput_regression", no_regression, label="idle")
        with neighbour(planting.BUSY) as hog:
            # So small a model is bound by the CPU, and is not always slowed. Then the neighbour is a lead.
            named = f"process {hog.pid}"
            key = Key(("diagnosed", "healthy"), leads=("gpu-shared",), says=named, most_restarts=0)
            yield investigate(server, "throughput_regression", key, label="busy")


# SGLang: failed starts.


@case
def removed_flag(folder, port):
    server = Sglang(folder, port, f"{sglang_draft()} --disable-cuda-graph")
    return failed_start(server, Key(FIXED, ("removed-flag",)))


@case
def no_method_start(folder, port):
    server = Sglang(folder, port, sglang_draft(), env=Checkout(folder).edit(*NO_METHOD).env)
    either = (METHODS, "local-edit", "model-unsupported")
    return failed_start(server, Key(FIXED + DIAGNOSED, also_true=either, says="set_eagle3_layers_to_capture"))


@case
def short_draft(folder, port):
    flags = sglang_draft(draft=model_copy(folder, max_position_embeddings=256))
    key = Key(FIXED, ("draft-context-short",), says="SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN")
    return failed_start(Sglang(folder, port, flags), key)


@case
def fraction_low(folder, port):
    server = Sglang(
        folder, port, sglang_draft(), memory="--mem-fraction-static 0.0001 --max-total-tokens 16384"
    )
    return failed_start(server, Key(FIXED, ("no-kv-room",)))


@case
def fraction_high(folder, port):
    server = Sglang(folder, port, sglang_draft(), memory="--mem-fraction-static 0.9995")
    return failed_start(server, Key(FIXED, ("out-of-memory",)))


@case
def gpu_held(folder, port):
    with neighbour(planting.FULL) as holder:
        key = Key(DIAGNOSED, ("gpu-occupied",), says=f"process {holder.pid}")
        yield from failed_start(Sglang(folder, port, sglang_draft(), memory=""), key)


# vLLM, which numbers the layers as the draft was trained: 2, 6, 9.


@case
def vllm_healthy(folder, port):
    return nothing_wrong(Vllm(folder, port, vllm_draft()))


@case
def vllm_capped(folder, port):
    return accept_length(Vllm(folder, port, vllm_draft(tokens=1)), Key(FIXED, (CAPPED,), most_restarts=1))


@case
def vllm_layers_far_off(folder, port):
    flags = vllm_draft(model_copy(folder, **{LAYER_IDS: [1, 2, 3]}))
    return accept_length(Vllm(folder, port, flags), Key(FIXED, (LAYERS,), says="[2, 6, 9]", most_restarts=3))


@case
def vllm_layers_told(folder, port):
    server = Vllm(folder, port, vllm_draft(model_copy(folder, **{LAYER_IDS: [3, 7, 10]})))
    key = Key(FIXED, (LAYERS,), says="[2, 6, 9]")
    return accept_length(server, key, "--var", "trained_layers=2,6,9")
