"""Where a server keeps the models that it has fetched from Hugging Face's hub."""

import posixpath

from orchestrator_tools.engines.base import FlagValue


def home(env: dict[str, str]) -> str:
    user_cache = env.get("XDG_CACHE_HOME") or f"{env.get('HOME', '~')}/.cache"
    return env.get("HF_HOME") or f"{user_cache}/huggingface"


def model_folders(name: str, env: dict[str, str], requested: dict[str, FlagValue], cwd: str) -> list[str]:
    """Those that may hold `org/model`, with the one that its weights go to first."""
    usual = env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or f"{home(env)}/hub"
    caches = [str(cache) for cache in (requested.get("--download-dir"), usual) if cache]
    folders = [f"{cache}/models--{name.replace('/', '--')}" for cache in caches]
    return [folder if folder.startswith("~") else posixpath.join(cwd, folder) for folder in folders]
