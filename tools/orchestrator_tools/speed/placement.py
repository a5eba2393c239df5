"""Finds which model a running server holds on which cards, or why that cannot be known."""

import re
from dataclasses import dataclass

from orchestrator_tools.diagnostics import gpu
from orchestrator_tools.diagnostics.gpu import Gpu
from orchestrator_tools.diagnostics.gpu_users import list_users
from orchestrator_tools.engines.common import integer
from orchestrator_tools.engines.settings import cache_bits
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.models.inspection import read_model
from orchestrator_tools.server.api import Api
from orchestrator_tools.speed.card import card_of
from orchestrator_tools.speed.limits import Limits
from orchestrator_tools.speed.shape import Shape, shape_of
from orchestrator_tools.speed.unknown import NoCeilingError
from orchestrator_tools.supervisors.inside import with_the_servers_files

MIB = 1 << 20
_OFF_THE_CARD = re.compile(
    r"cpu-offload|offload-(group|backend)|cpu-moe|override-tensor|^--kt-|paged-experts|no-kv-offload|^--rpc$"
)
_DIVIDED_OTHERWISE = re.compile(r"(dp|cp|data-parallel|context-parallel)-size$|dp-attention|^--nnodes$")
_NOT_DECODING_ALONE = re.compile(r"^--(disaggregation-mode|dllm-algorithm)$")


@dataclass(frozen=True)
class Placement:
    limits: Limits
    gpus: list[Gpu]

    @property
    def free_bytes(self) -> float | None:
        """On the fullest card."""
        free = [each.total_mib - each.used_mib for each in self.gpus if each.total_mib and each.used_mib]
        return min(free) * MIB if len(free) == len(self.gpus) else None


def placement_of(api: Api) -> Placement:
    context = api.context
    if context.site.url or context.site.kube:
        raise NoCeilingError("the server's GPUs cannot be seen from here")
    gpus = gpu.cards_of(context, api.server)
    if not gpus:
        raise NoCeilingError("nvidia-smi shows no GPU")
    _check_the_launch(api)
    shape, serving = _shape(api), api.serving
    if serving.effective.get("quantization") and shape.weights.bits == 16:
        raise NoCeilingError("the weights are quantized as they load, so the files do not give their size")
    ranks = serving.effective.get("tp_size") or serving.effective.get("tensor_parallel_size") or 1
    if serving.ranks is None or len(gpus) < serving.ranks:
        raise NoCeilingError("it is not known how many GPUs share the model")
    speculation = serving.speculation
    has_adapters = any("lora" in flag for flag in api.requested)
    limits = Limits(
        shape,
        card_of(context, gpus),
        ranks=ranks,
        stages=max(1, len(gpus) // ranks),
        cache_value_bytes=min(cache_bits(serving.kv_cache_type) or 16, 16) / 8,
        verified_tokens=1 if speculation.active is False else 1 + (speculation.depth or 1),
        has_usual_kernels=api.engine.is_python and not has_adapters,
    )
    _check_that_it_is_on_the_cards(api, limits, gpus)
    return Placement(limits, gpus)


def _check_the_launch(api: Api) -> None:
    for flag, value in api.requested.items():
        if value is False or str(value) in ("0", "null"):
            continue
        if _OFF_THE_CARD.search(flag):
            raise NoCeilingError(f"{flag} keeps a part of the model off the GPU")
        if _NOT_DECODING_ALONE.search(flag) or (_DIVIDED_OTHERWISE.search(flag) and str(value) != "1"):
            raise NoCeilingError(f"it is not known what each GPU reads under {flag}")


def _shape(api: Api) -> Shape:
    path = api.server.launch.absolute(api.serving.model_path)
    if not path:
        raise NoCeilingError("the server does not say where its model is")
    try:
        _, contents = read_model(with_the_servers_files(api.context), path)
    except InterruptedStepError:
        raise
    except ToolError:
        raise NoCeilingError("the model's files could not be read") from None
    return shape_of(contents)


def _check_that_it_is_on_the_cards(api: Api, limits: Limits, gpus: list[Gpu]) -> None:
    """By the memory that the server holds there, whatever its launch says."""
    pids = {process.pid for process in api.server.tree}
    held_mib = sum(user.mib or 0 for user in list_users(api.context) if user.pid in pids)
    # In a container the driver may list the host's process ids, so that ours look like strangers.
    if not held_mib and api.serving.effective.get("device") == "cuda":
        held_mib = sum(each.used_mib or 0 for each in gpus)
    if not held_mib:
        raise NoCeilingError("the server is not seen to use a GPU")
    cache = limits.shape.cache_bytes(api.serving.total_context or 0, limits.cache_value_bytes)
    layers_asked = integer(api.requested.get("--gpu-layers"))
    leaves_layers_out = layers_asked is not None and 0 <= layers_asked <= limits.shape.layers
    if leaves_layers_out or held_mib * MIB < limits.shape.weight_bytes + cache:
        raise NoCeilingError("the model is not wholly in the GPU's memory")
