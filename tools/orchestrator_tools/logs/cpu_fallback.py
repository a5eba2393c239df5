"""Whether a server that was meant for a GPU runs on the CPU."""

import re

from orchestrator_tools.logs import naming
from orchestrator_tools.logs.lines import Line
from orchestrator_tools.logs.shapes import any_of

SIGNS = any_of(
    r"no usable GPU found|[Nn]ot compiled with GPU",
    r"failed to initialize (?:CUDA|ROCm|MUSA)|ggml_vulkan: No devices found",
    r"failed to load \S*ggml-(?:cuda|hip|vulkan|sycl)\S*",
    r"(?i:\b(?:no (?:\w+ )?GPUs?|CUDA (?:is )?not available)\b.{0,60}\b(?:back to|using|on) (?:the )?CPU)",
)
_TORCH_FOUND_NONE = re.compile(r"UserWarning: (?:CUDA initialization: |Can't initialize NVML)")
_ENGINE_TOOK_THE_CPU = re.compile(r"detected platform cpu|device(?:_config)?(?:=|': )'?cpu")
_OFFLOADED = re.compile(r"offloaded (\d+)/\d+ layers to GPU")
_GPU = r"(?:CUDA|ROCm|Vulkan|SYCL|MUSA|CANN|MTL|Metal|OpenCL|RPC)(?!_Host)"
_NAMES_A_GPU = re.compile(rf"(?i)ggml[_-](?:hip|{_GPU})|\b{_GPU}\d")
_HOLDS_WEIGHTS = re.compile(rf"{_GPU}\S* +(?:model )?buffer size")
_IS_LISTED = re.compile(rf"- {_GPU}\d+ *:|using device {_GPU}")
_CPU_HOLDS_CACHE = re.compile(r"\bCPU KV buffer size")

_SAID = "No GPU could be used, so all runs on the CPU."
_FIND_OUT = (
    "`llama-server --list-devices` shows the GPUs that this build can use. If nvidia-smi shows one that it "
    "does not, install a build for that GPU, and the libraries that it loads. If nvidia-smi shows none, mend "
    "the driver, or give the container a GPU. If the CPU is meant, take --gpu-layers out of the launch."
)
_NONE_OFFLOADED = (
    "No layer is on the GPU, so all runs on the CPU. Launch with --gpu-layers 99, and free the GPU."
)


def cpu_fallback(starting: list[Line], asks_for_a_gpu: bool) -> tuple[Line, str] | None:
    """The line that shows it, and the remedy."""

    def first(pattern: re.Pattern[str]) -> Line | None:
        return next((line for line in starting if pattern.search(line.text)), None)

    if first(_HOLDS_WEIGHTS):
        return None  # one backend failed, and another took its place
    offloaded = first(_OFFLOADED) if asks_for_a_gpu or first(_NAMES_A_GPU) else None
    if offloaded and "offloaded 0/" in offloaded.text and not first(SIGNS):
        return offloaded, _NONE_OFFLOADED
    if first(_IS_LISTED):
        return None
    signs = [line for line in starting if SIGNS.search(line.text)]
    if first(_ENGINE_TOOK_THE_CPU) and (torch := first(_TORCH_FOUND_NONE)):
        signs.append(torch)
    if offloaded and first(_CPU_HOLDS_CACHE):
        signs.append(offloaded)  # llama.cpp counts layers as offloaded even when it has no GPU
    for line in signs:
        if (why := naming.name(line.text)) and not why.kind.vague:
            return line, f"{_SAID} {why.remedy}"
    if not signs:
        return None
    is_llama = any(re.search(r"ggml|llama|gpu-layers", line.text) for line in starting)
    return signs[0], f"{_SAID} {_FIND_OUT if is_llama else 'Check the driver, and that it can see a GPU.'}"
