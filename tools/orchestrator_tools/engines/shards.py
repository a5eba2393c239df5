"""How a model's weights are split over files."""

import re

_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\.(gguf|safetensors)")


def all_shards(name: str) -> list[str]:
    """The names of all the files that this one says it is a part of."""
    if not (match := _SHARD.fullmatch(name)):
        return [name]
    stem, count, ending = match.groups()
    return [f"{stem}-{number:05}-of-{count}.{ending}" for number in range(1, int(count) + 1)]
