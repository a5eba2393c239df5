"""How fast a GPU reads its memory, by its driver's word, and how fast it computes."""

import json
import re
from dataclasses import dataclass

from orchestrator_tools.context import Context
from orchestrator_tools.diagnostics.gpu import Gpu
from orchestrator_tools.speed.unknown import NoCeilingError

# By nvidia-smi's name: TB/s, for when the driver does not say, and dense TFLOPS at 16 bits.
PUBLISHED: dict[str, tuple[float, float | None]] = {
    "NVIDIA A100-SXM4-80GB": (2.04, 312),
    "NVIDIA H100 80GB HBM3": (3.35, 989),
    "NVIDIA H200": (4.8, 989),
    "NVIDIA B200": (7.7, 2250),
    "NVIDIA L40S": (0.864, 362),
    "NVIDIA GB10": (0.273, None),
}
PLAUSIBLE_BYTES_S = (5e10, 5e13)
_VIRTUAL = re.compile(r"^GRID|\bMIG\b|-\d+[ABCQ]$")
# nvidia-smi does not show the width of the bus. A call that fails leaves its value at 0.
_ASK_THE_DRIVER = """
import ctypes, json, sys
nvml, card = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByUUID(sys.argv[1].encode(), ctypes.byref(card)):
    sys.exit(1)
mhz, bits, memory_clock = ctypes.c_uint(), ctypes.c_uint(), 2
nvml.nvmlDeviceGetMaxClockInfo(card, memory_clock, ctypes.byref(mhz))
nvml.nvmlDeviceGetMemoryBusWidth(card, ctypes.byref(bits))
nvml.nvmlShutdown()
print(json.dumps([mhz.value, bits.value]))
"""


@dataclass(frozen=True)
class Card:
    name: str
    bytes_s: float
    flops: float | None
    is_from_the_driver: bool = False


def card_of(context: Context, gpus: list[Gpu]) -> Card:
    """What each of the server's GPUs is."""
    first = gpus[0]
    if any(gpu.name != first.name for gpu in gpus):
        raise NoCeilingError("the server's GPUs are of different kinds")
    is_split = any(gpu.utilization is None for gpu in gpus)  # as under MIG
    if is_split or _VIRTUAL.search(first.name):
        raise NoCeilingError("the server may have only a slice of its GPU")
    mhz, bits = context.memory.recall(("memory bus", first.uuid), lambda: _ask_the_driver(context, first))
    return known_card(first.name, mhz, bits)


def known_card(name: str, memory_mhz: int = 0, bus_bits: int = 0) -> Card:
    terabytes_s, teraflops = PUBLISHED.get(name, (None, None))
    flops = teraflops * 1e12 if teraflops else None
    bytes_s = 2 * memory_mhz * 1e6 * bus_bits / 8
    if PLAUSIBLE_BYTES_S[0] <= bytes_s <= PLAUSIBLE_BYTES_S[1]:
        return Card(name, bytes_s, flops, is_from_the_driver=True)
    if terabytes_s is None:
        raise NoCeilingError(f"the driver does not give the bandwidth of the {name}")
    return Card(name, terabytes_s * 1e12, flops)


def _ask_the_driver(context: Context, gpu: Gpu) -> tuple[int, int]:
    command = [context.host.identity.python, "-I", "-c", _ASK_THE_DRIVER, gpu.uuid or ""]
    try:
        mhz, bits = json.loads(context.host.run(command, timeout_s=20).stdout)
    except ValueError:
        return 0, 0
    return mhz, bits
