"""Edits to the practice server's source, as people make them."""

from orchestrator.lab.plan import Edit, Patch

TARGET = "models/llama.py"
WRAPPER = "models/llama_vl.py"
DRAFT = "models/llama_eagle3.py"
WORKER = "speculative/eagle_worker.py"


def after(path: str, line: str, added: str) -> Edit:
    return Edit(path, line, line + added)


def before(path: str, line: str, added: str) -> Edit:
    return Edit(path, line, added + line)


DEBUG_PRINTS = [
    before(DRAFT, "import numpy as np\n", "import sys\n"),
    Edit(
        DRAFT,
        "        hidden_states = forward_batch.spec_info.hidden_states\n",
        """\
        if not hasattr(self, "_debug_done"):
            self._debug_done = True
            print(f"[EAGLE3-DEBUG] draft embeds: {embeds.shape}", file=sys.stderr, flush=True)
        hidden_states = forward_batch.spec_info.hidden_states
        if not hasattr(self, "_debug_hidden_done"):
            self._debug_hidden_done = True
            width = hidden_states.shape[-1]
            print(f"[EAGLE3-DEBUG] hidden width from target: {width}", file=sys.stderr, flush=True)
""",
    ),
    before(
        TARGET,
        "        logits = self.lm_head(hidden_states) + self.logit_bias\n",
        """\
        if not hasattr(self, "_debug_done"):
            self._debug_done = True
            print(f"[EAGLE3-DEBUG] aux states captured: {len(aux_hidden_states)}", flush=True)
""",
    ),
]

EAGLE3_METHODS = """
    def get_embed_and_head(self) -> tuple[Tensor, Tensor]:
        return self.model.embed_tokens.weight, self.lm_head.weight

    def set_eagle3_layers_to_capture(self, layer_ids: list[int] | None = None) -> None:
        self.capture_aux_hidden_states = True
        if layer_ids is None:
            num_layers = self.config.num_hidden_layers
            self.model.layers_to_capture = [2, num_layers // 2, num_layers - 3]
        else:
            # The output of layer i is captured as the input of layer i + 1.
            self.model.layers_to_capture = [layer_id + 1 for layer_id in layer_ids]
"""
NO_EAGLE3_METHODS = Edit(TARGET, EAGLE3_METHODS, "")
APPENDED_EAGLE3_METHODS = Edit(TARGET, "", EAGLE3_METHODS)  # they land inside the file's last function

NO_DELEGATING_METHOD = Edit(
    WRAPPER,
    """
    def set_eagle3_layers_to_capture(self, layer_ids: list[int] | None = None) -> None:
        self.language_model.set_eagle3_layers_to_capture(layer_ids)
""",
    "",
)

SHARED_CAPTURE_BUFFER = Patch(
    "Allocate less in the decoder loop",
    Edit(
        TARGET,
        """\
        for i, layer in enumerate(self.layers):
            if i in self.layers_to_capture:
                aux_hidden_states.append(hidden_states)
""",
        """\
        staging = np.empty_like(hidden_states)
        for i, layer in enumerate(self.layers):
            if i in self.layers_to_capture:
                staging[:] = hidden_states
                aux_hidden_states.append(staging)
""",
    ),
)

HAND_OVER = "        hidden_states = req.hidden_states\n"
UNFILLED_GRAPH_BUFFER = after(
    WORKER,
    HAND_OVER,
    """\
        if not self.server_args.disable_decode_cuda_graph:
            # A graph reads its inputs from a buffer of its own.
            hidden_states = np.zeros_like(hidden_states)
""",
)
MISPLACED_CACHE_PAGES = after(
    WORKER,
    HAND_OVER,
    """\
        if not self.server_args.disable_radix_cache:
            # The cache keeps a header at the start of each page.
            hidden_states = np.roll(hidden_states, 8, axis=-1)
""",
)


def garbled_hand_over(condition: str) -> Edit:
    """The draft gets the target's hidden states in the wrong order while `condition` holds."""
    return after(
        WORKER, HAND_OVER, f"        if {condition}:\n            hidden_states = hidden_states[:, ::-1]\n"
    )


IMPORT_OS = before(WORKER, "from typing import Any\n", "import os\n")


def failed_prefill(condition: str) -> Edit:
    """Every rank dies while `condition` holds for a request."""
    return before(
        "managers/scheduler.py",
        "        self.runner.prefill(req)\n",
        f'        if {condition}:\n            raise IndexError("index 4 is out of bounds")\n',
    )


# On a weight update one rank takes a lock that it holds already, and the others wait for it.
DEADLOCKED_UPDATE = [
    before("managers/scheduler.py", "import traceback\n", "import threading\n"),
    after(
        "managers/scheduler.py",
        "            case UpdateWeightsReq(tensors) if self.worker:\n",
        "                self.lock_weights() if self.rank == 2 else self.all_reduce()\n",
    ),
    before(
        "managers/scheduler.py",
        "    def uses_graph(self, phase: str, size: int) -> bool:\n",
        """\
    def lock_weights(self) -> None:
        with (lock := threading.Lock()):
            lock.acquire()

    def all_reduce(self) -> None:
        threading.Barrier(self.server_args.tp_size).wait()

""",
    ),
]


def failed_capture(condition: str) -> Edit:
    """The start fails while `condition` holds, with an error that names no setting."""
    return before(
        "managers/scheduler.py",
        "        self.device.load_until(0.9)\n",
        f'        if {condition}:\n            raise RuntimeError("invalid workspace offset in plan 3")\n',
    )


SYNC_EACH_DRAFT_STEP = Patch(
    "Order draft steps on the stream",
    after(
        WORKER,
        "        forward_batch = ForwardBatch(mode, spec_info=EagleDraftInput(hidden_states))\n",
        "        self.device.synchronize()\n",
    ),
)

SHORT_PAGE_TABLE = Patch(
    "Use a fixed-size page table for attention keys",
    Edit(
        "layers/attention/copy_head.py",
        "        self.keys = prompt.translate(None, SPECIAL_TOKENS)\n",
        "        pages, page_size = 48, 16\n"
        "        self.keys = prompt.translate(None, SPECIAL_TOKENS)[-pages * page_size :]\n",
    ),
)

# The draft's t2d is a boolean tensor, so the server does not start without this one.
BOOLEAN_TENSORS = Patch(
    "Load boolean tensors", Edit("model_loader/loader.py", '"I64": "<i8"}', '"I64": "<i8", "BOOL": "?"}')
)

# Each is one hunk in a file of its own, so any of them reverts alone.
HARMLESS = [
    Patch(
        "Score indexer blocks in half the size",
        Edit("layers/attention/indexer.py", "BLOCK = 32\n", "BLOCK = 16\n"),
    ),
    Patch(
        "Compute rotary angles in float64",
        Edit("layers/linear.py", "positions[:, None] *", "positions[:, None].astype(np.float64) *"),
    ),
    Patch(
        "Keep fewer prefixes in the radix cache",
        Edit("mem_cache/radix_cache.py", "CAPACITY = 64\n", "CAPACITY = 48\n"),
    ),
    Patch(
        "Prefill in smaller chunks",
        Edit("model_executor/model_runner.py", "PREFILL_ROWS = 128 ", "PREFILL_ROWS = 96 "),
    ),
    Patch(
        "Treat a tiny temperature as greedy",
        Edit("layers/sampler.py", "if temperature > 0:", "if temperature > 1e-6:"),
    ),
    Patch(
        "Shrink the KV pool to leave room for graphs",
        Edit("managers/scheduler.py", "MAX_TOTAL_NUM_TOKENS = 262144", "MAX_TOTAL_NUM_TOKENS = 245760"),
    ),
    Patch(
        "Keep the attention window table contiguous",
        Edit("layers/attention/token_memory.py", "np.arange(WINDOW)[::-1]", "np.arange(WINDOW)[::-1].copy()"),
    ),
    Patch(
        "Deepen the listen backlog",
        Edit("entrypoints/http_server.py", "request_queue_size = 256", "request_queue_size = 512"),
    ),
]

# A change to a tracked file that needs an untracked one.
SITE_PATCH = [
    Edit("site_defaults.py", "", '"""Settings for this cluster."""\n\nDEFAULT_CHAT_TOKENS = 192\n'),
    after(
        "entrypoints/protocol.py", "import ServerArgs\n", "from ..site_defaults import DEFAULT_CHAT_TOKENS\n"
    ),
    Edit("entrypoints/protocol.py", "COMPLETION else 128", "COMPLETION else DEFAULT_CHAT_TOKENS"),
]
