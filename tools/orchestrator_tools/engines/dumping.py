"""Where a server writes its hidden states. SGLang has a dump of its own, and vLLM is given a hook."""

import re
import secrets
from typing import Any

OUR_FOLDERS = "/tmp/orchestrator-layers-"  # the server writes them, and may not be able to reach our own
FOLDER_FLAG = "--debug-tensor-dump-output-folder"
HOOK_FLAG, HOOK_MODULE = "--worker-extension-cls", "orchestrator_layer_hook"
HOOK = f"{HOOK_MODULE}.Extension"


def new_folder() -> str:
    return OUR_FOLDERS + secrets.token_hex(8)


def is_ours(folder: str) -> bool:
    return re.fullmatch(rf"{OUR_FOLDERS}[0-9a-f]{{16}}", folder) is not None


def folder_of(flags: dict[str, Any], env: dict[str, str]) -> str | None:
    """The hook writes beside itself."""
    first_import_path = env.get("PYTHONPATH", "").partition(":")[0]
    if flags.get(HOOK_FLAG) == HOOK and is_ours(first_import_path):
        return first_import_path
    return str(flags[FOLDER_FLAG]) if flags.get(FOLDER_FLAG) else None
