"""Reads the GPUs. An idle card lowers its clocks and link, so only a busy one is judged."""

import statistics

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.diagnostics.gpu_users import User, busy_others, holder, list_users
from orchestrator_tools.engines.common import number
from orchestrator_tools.errors import CannotContinueError, UserError
from orchestrator_tools.host.values import Completed
from orchestrator_tools.measures.busy import while_decoding
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.values.server import Server

# Driver 535 renamed clocks_throttle_reasons and still accepts it, so values are read by position.
FIELDS = {
    "index": "index",
    "name": "name",
    "driver": "driver_version",
    "clock_mhz": "clocks.current.sm",
    "max_clock_mhz": "clocks.max.sm",
    "reasons": "clocks_throttle_reasons.active",
    "pcie_gen": "pcie.link.gen.current",
    "max_pcie_gen": "pcie.link.gen.max",
    "pcie_width": "pcie.link.width.current",
    "max_pcie_width": "pcie.link.width.max",
    "celsius": "temperature.gpu",
    "watts": "power.draw",
    "power_limit": "power.limit",
    "default_power_limit": "power.default_limit",
    "utilization": "utilization.gpu",
    "used_mib": "memory.used",
    "total_mib": "memory.total",
    "ecc_errors": "ecc.errors.uncorrected.volatile.total",
    "uuid": "uuid",
}
SMI = ["nvidia-smi", "--format=csv,noheader,nounits"]
QUERY = [*SMI, f"--query-gpu={','.join(FIELDS.values())}"]
POWER_CAP = 0x4
SLOWDOWNS = {0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat, in hardware", 0x80: "the power brake"}
BUSY_PERCENT = 30
IDLE_SAMPLES = 4  # nvidia-smi averages over up to a second, so the first may still show our last request
LOW_CLOCK = 0.6  # a healthy H200 at its power cap holds 0.74 of its top clock
SAMPLE_S = 0.4
LOADED_SAMPLES, LOADED_SAMPLE_S = 12, 0.2
FEWEST_BUSY_SAMPLES = 3  # to clear a card, or to accuse it
HOLDS_A_MODEL_MIB = 512  # with less in use, the server runs elsewhere
NOT_INSTALLED = 127


class Gpu(BaseModel):
    index: int
    name: str
    uuid: str | None = None
    driver: str | None = None
    clock_mhz: float | None = None
    max_clock_mhz: float | None = None
    reasons: int | None = Field(None, description="the mask of reasons for a lower clock")
    pcie_gen: int | None = None
    max_pcie_gen: int | None = None
    pcie_width: int | None = None
    max_pcie_width: int | None = None
    celsius: float | None = None
    watts: float | None = None
    power_limit: float | None = None
    default_power_limit: float | None = None
    utilization: float | None = None
    used_mib: float | None = None
    total_mib: float | None = None
    ecc_errors: int | None = None


class GpuReport(BaseModel):
    gpus: list[Gpu] | None = None
    faults: list[str] | None = Field(None, description="null if no card was seen busy")
    others: list[str] | None = Field(None, description="other processes on these cards")
    busy_others: list[str] | None = Field(None, description="those of them that compute")
    holder: str | None = Field(None, description="the one that holds most memory")
    held_share: float | None = Field(None, description="of a card's memory, held by others")
    error: str | None = Field(None, description="nvidia-smi's own, if it is there and fails")
    free_share: float | None = Field(None, description="of the fullest card's memory")
    note: str = ""


@probe(loads=True)
def gpu_inspect(context: Context, args: Args) -> GpuReport:
    """Check GPU clocks, throttling and PCIe under load, and who uses the cards."""
    if context.site.kube:
        why = "The server runs on a Kubernetes node, whose GPUs cannot be seen through kubectl."
        return GpuReport(error=why, note=why)
    first = context.host.run(QUERY, timeout_s=20)
    error = _error(first)
    if not parse(first.stdout):
        return GpuReport(error=error, note=error or "nvidia-smi is missing or shows no GPU.")
    server = _server(context)
    users, pids = list_users(context), {process.pid for process in server.tree} if server else set()
    ours = _our_cards(parse(first.stdout), server, {user.uuid for user in users if user.pid in pids})
    idle, rounds = _idle_and_loaded(context, server, ours)
    cards = [samples or [card] for card, samples in zip(ours, _by_card(rounds, ours), strict=True)]
    judged = [faults(card) or [] for card in cards if len(_busy(card)) >= FEWEST_BUSY_SAMPLES]
    others = [user for user in users if user.pid not in pids and user.uuid in {gpu.uuid for gpu in ours}]
    # In a container the driver may list the host's process ids, so that ours look like strangers.
    can_tell = not pids or any(user.pid in pids for user in users)
    free = [1 - gpu.used_mib / gpu.total_mib for gpu in ours if gpu.used_mib is not None and gpu.total_mib]
    return GpuReport(
        gpus=[max(card, key=lambda gpu: gpu.utilization or 0) for card in cards],
        faults=[fault for found in judged for fault in found] if judged else None,
        others=[user.words for user in others] if can_tell else None,
        busy_others=busy_others(context, others if can_tell else None, _idle_use(idle, ours)),
        holder=holder(context, others) if can_tell else None,
        held_share=_held_share(ours, others, server_runs=bool(pids)) if can_tell else None,
        error=error,
        free_share=round(min(free), 3) if free else None,
        note="" if judged else "No card was busy, so clocks and links were not judged.",
    )


def _error(done: Completed) -> str | None:
    if done.code is None:
        return "nvidia-smi did not answer in time, as when the driver hangs."
    if done.code in (0, NOT_INSTALLED):
        return None
    lines = [line for line in (done.stdout + done.stderr).splitlines() if line.strip() and not parse(line)]
    return f"nvidia-smi exits with {done.code}: {' '.join(lines)[:400]}"


def _idle_use(rounds: list[list[Gpu]], ours: list[Gpu]) -> float | None:
    """The percent of the time that the busiest of our cards works while the server does not."""
    indexes = {gpu.index for gpu in ours}
    seen = [[gpu.utilization for gpu in gpus if gpu.index in indexes] for gpus in rounds]
    known = [max(filter(None, each), default=0) for each in seen if any(use is not None for use in each)]
    return statistics.median_low(known[1:]) if known[1:] else None


def _held_share(ours: list[Gpu], others: list[User], server_runs: bool) -> float | None:
    """With no server running, all that is in use is another's, whether or not nvidia-smi names it."""
    shares = []
    for gpu in ours:
        listed = sum(user.mib or 0 for user in others if user.uuid == gpu.uuid)
        if gpu.total_mib:
            shares.append((listed if server_runs else max(listed, gpu.used_mib or 0)) / gpu.total_mib)
    return round(max(shares), 3) if shares else None


def sample(context: Context) -> list[Gpu]:
    done = context.host.run(QUERY, timeout_s=20)
    return parse(done.stdout)


def cards_of(context: Context, server: Server) -> list[Gpu]:
    """Those that the server uses, as they are now."""
    gpus, pids = sample(context), {process.pid for process in server.tree}
    used = {user.uuid for user in list_users(context) if user.pid in pids} if gpus else set()
    return _our_cards(gpus, server, used)


def least_free_mib(context: Context, server: Server) -> float | None:
    """Of the server's cards. None unless that is known of each, and each holds a model."""
    cards = cards_of(context, server)
    used = [(gpu.total_mib or 0, gpu.used_mib or 0) for gpu in cards]
    free = [total - taken for total, taken in used if total and taken >= HOLDS_A_MODEL_MIB]
    return min(free) if free and len(free) == len(cards) else None


def parse(output: str) -> list[Gpu]:
    """Whatever is bracketed or N/A is unknown. Lines that are not a card's are left out."""
    gpus = []
    for cells in (line.strip().split(", ") for line in output.splitlines()):
        if len(cells) == len(FIELDS) and cells[0].isdigit():
            known = {k: v for k, v in zip(FIELDS, cells, strict=True) if v != "N/A" and v[:1] != "["}
            texts = {name: known.pop(name, "") for name in ("name", "uuid", "driver")}
            mask = known.pop("reasons", "")
            numbers = {name: number(text) for name, text in known.items()}
            reasons = int(mask, 16) if mask.startswith("0x") else None
            gpus.append(Gpu.model_validate({**texts, **numbers, "reasons": reasons}))
    return gpus


def faults(samples: list[Gpu]) -> list[str] | None:
    """What is wrong with one card in most of its busy samples; None if it was never busy."""
    if not (busy := _busy(samples)):
        return None
    last = busy[-1]

    def mostly(bit: int) -> bool:
        return 2 * sum(bool((gpu.reasons or 0) & bit) for gpu in busy) > len(busy)

    found = [f"is slowed by {cause}" for bit, cause in SLOWDOWNS.items() if mostly(bit)]
    clocks = [gpu.clock_mhz for gpu in busy if gpu.clock_mhz]
    if clocks and (clock := statistics.median(clocks)) < LOW_CLOCK * (last.max_clock_mhz or 0):
        at_stock_cap = mostly(POWER_CAP) and last.power_limit == last.default_power_limit
        if not at_stock_cap:
            found.append(f"runs at {clock:.0f} of {last.max_clock_mhz:.0f} MHz")
    if mostly(POWER_CAP) and last.power_limit and last.power_limit < 0.9 * (last.default_power_limit or 0):
        found.append(f"is held at {last.power_limit:.0f} W of its default {last.default_power_limit:.0f} W")
    if 0 < (gen := max(gpu.pcie_gen or 0 for gpu in busy)) < (last.max_pcie_gen or 0):
        found.append(f"uses PCIe generation {gen} of {last.max_pcie_gen}")
    if 0 < (width := max(gpu.pcie_width or 0 for gpu in busy)) < (last.max_pcie_width or 0):
        found.append(f"uses {width} of {last.max_pcie_width} PCIe lanes")
    if last.ecc_errors:
        found.append(f"has {last.ecc_errors} uncorrected memory errors")
    return [f"GPU {last.index} {fault}" for fault in found]


def _busy(samples: list[Gpu]) -> list[Gpu]:
    return [gpu for gpu in samples if (gpu.utilization or 0) >= BUSY_PERCENT]


def _server(context: Context) -> Server | None:
    try:
        return context.server()
    except CannotContinueError:
        raise
    except UserError:
        return None


def _idle_and_loaded(
    context: Context, server: Server | None, ours: list[Gpu]
) -> tuple[list[list[Gpu]], list[list[Gpu]]]:
    """Samples while the server is idle, and under load. Other people's requests will do as the load."""
    if server is None or server.listener is None:
        rounds = _samples(context, IDLE_SAMPLES)
        return [] if server and server.process else rounds, rounds
    api = Api(context, server)
    others = traffic.look(api)
    if others.state == "live" or not (others.idle or context.site.allow_live):
        return [], _loaded_samples(context, ours)
    idle = _idle_samples(context)
    if api.others_in_flight():
        return [], _loaded_samples(context, ours)
    return idle, while_decoding(api, lambda: _loaded_samples(context, ours))


def _idle_samples(context: Context) -> list[list[Gpu]]:
    """More are needed only to tell a neighbour's work from the end of the server's own."""
    rounds = [sample(context), *_samples(context, 1)]
    is_quiet = all(gpu.utilization == 0 for gpus in rounds for gpu in gpus)
    return rounds if is_quiet else rounds[1:] + _samples(context, IDLE_SAMPLES - 1)


def _loaded_samples(context: Context, ours: list[Gpu]) -> list[list[Gpu]]:
    """Fewer are taken once every card is cleared."""
    rounds: list[list[Gpu]] = []
    while len(rounds) < LOADED_SAMPLES and not all(map(is_cleared, _by_card(rounds, ours))):
        context.sleep(LOADED_SAMPLE_S)
        rounds.append(sample(context))
    return rounds


def is_cleared(samples: list[Gpu]) -> bool:
    verdicts = [faults([gpu]) for gpu in samples]
    return verdicts.count([]) >= FEWEST_BUSY_SAMPLES and not any(verdicts)


def _by_card(rounds: list[list[Gpu]], cards: list[Gpu]) -> list[list[Gpu]]:
    return [[gpu for gpus in rounds for gpu in gpus if gpu.index == card.index] for card in cards]


def _samples(context: Context, count: int) -> list[list[Gpu]]:
    rounds = []
    for _ in range(count):
        context.sleep(SAMPLE_S)
        rounds.append(sample(context))
    return rounds


def _our_cards(gpus: list[Gpu], server: Server | None, used: set[str]) -> list[Gpu]:
    """Those that the server's processes use, or else those that its launch would take."""
    if server is None:
        return gpus
    launch = server.launch
    names = (launch.env or {}).get("CUDA_VISIBLE_DEVICES", "").split(",")
    visible = [gpu for name in names for gpu in gpus if name and name in (str(gpu.index), gpu.uuid)] or gpus
    is_numbered_anew = bool(launch.place and launch.place.enter)  # a container's first card may be any
    places = [] if is_numbered_anew else launch.adapter.cards(launch.command, launch.config) or []
    taken = [gpu for place, gpu in enumerate(visible) if place in places]
    return [gpu for gpu in gpus if gpu.uuid in used] or taken or visible
