"""SmolLM2 as Transformers reads it, and a Python that can."""

from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from tests.support.cpu_engines.servers import MODEL, SGLANG


def python():
    return SGLANG.install() / "bin/python"


def model_folder():
    SGLANG.install()
    return Path(try_to_load_from_cache(MODEL, "config.json")).parent


def against_model(folder=None):
    """The words for a server that has neither."""
    return ["--against", f"model:{folder or model_folder()}", "--reference-python", python()]
