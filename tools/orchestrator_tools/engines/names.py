"""The words in the name of a flag or a variable, by which we know even those that we have never seen."""

import re

_OWN_PREFIX = re.compile(r"^(llama-arg|[a-z]+)-")


def words_of(name: str) -> str:
    """`--top-k` and `LLAMA_ARG_TOP_K` both give `top-k`."""
    words = name.lower().replace("_", "-")
    return words.lstrip("-") if name.startswith("-") else _OWN_PREFIX.sub("", words)
