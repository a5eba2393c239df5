"""How few bits a model's weights have, and how far from the model that is known to take a server."""

import re
from collections.abc import Iterator
from typing import Any

from orchestrator_tools.comparing.description import Description
from orchestrator_tools.models.sketch import Sketch
from orchestrator_tools.values.difference import Difference

WHOLE = 16
# In nats, by the bits of the coarsest tensors. docs/model.md has the figures that these lie above.
COST = {8: 0.005, 6: 0.015, 5: 0.04, 4: 0.1, 3: 0.4, 2: 0.9}
SMALL_PARAMETERS, SMALL_PAYS = 2e9, 3  # under 6 bits, a small model loses that many times more
_IN_A_TYPE = re.compile(r"(?:[IT]?Q|[A-Z]{2}FP|F)([1-8])(?!\d)")  # Q4_K, IQ2_XS, MXFP4, F8_E4M3
_IN_A_METHOD = re.compile(r"(?:fp|int|w)([1-8])(?!\d)|(awq|gptq|bitsandbytes)")


def of_files(model: Sketch) -> int:
    types = (_IN_A_TYPE.match(name) for group in model.groups.values() for name in group.types)
    stated = [*_stated(model.settings.get("quantization_config"))]
    return min([WHOLE, *(int(found[1]) for found in types if found), *stated])


def of_server(side: Description) -> int:
    """A flag may quantize the weights as they are loaded."""
    stored = of_files(side.model) if side.model else WHOLE
    return stored if stored < WHOLE else _of_method((side.arguments or {}).get("--quantization"))


def allowed_for(model: Description, server: Description) -> tuple[int, float] | None:
    """The server's bits, and their cost. From the same quantized files, only its activations are rounded."""
    ours, theirs = of_server(server), of_files(model.model) if model.model else WHOLE
    if ours == WHOLE or not model.is_the_model:
        return None
    paid_for = ours if ours < theirs or model.model != server.model else 8
    cost = COST[max(bits for bits in COST if bits <= max(paid_for, min(COST)))]
    is_small = model.model is not None and model.model.parameters < SMALL_PARAMETERS
    return ours, round(min(SMALL_PAYS * cost, max(COST.values())), 3) if is_small and paid_for < 6 else cost


def shows_in(each: Difference) -> bool:
    """Whether quantizing alone would make this difference."""
    return each.kind == "tensors" or "quantization" in each.what


def unpacked_parameters(model: Sketch) -> int:
    """Several weights may share one element of a tensor."""
    return (
        max(model.parameters, 8 * model.size_bytes // bits)
        if (bits := of_files(model)) < 8
        else model.parameters
    )


def _stated(config: Any) -> Iterator[int]:
    if not isinstance(config, dict):
        return
    groups = config.get("config_groups") or {}
    numbers = [config.get("bits"), *((each.get("weights") or {}).get("num_bits") for each in groups.values())]
    numbers += [8 if config.get("load_in_8bit") else None]
    known = [each for each in numbers if isinstance(each, int) and each > 0]
    yield from known or [_of_method(config.get("quant_algo") or config.get("quant_method"))]


def _of_method(name: Any) -> int:
    found = _IN_A_METHOD.search(str(name or "").lower())
    return int(found[1] or 4) if found else WHOLE
