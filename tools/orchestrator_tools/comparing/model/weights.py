"""The folder that Transformers is to load."""

from dataclasses import dataclass
from hashlib import sha256

from orchestrator_tools.context import Context
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.models.files import files_of, locate
from orchestrator_tools.models.sketch import Sketch, sketch
from orchestrator_tools.server.api import Api
from orchestrator_tools.supervisors.inside import with_the_servers_files

GIVE_A_FOLDER = "Give --against model:FOLDER, with the model's config.json, tokenizer and safetensors."


@dataclass(frozen=True)
class Weights:
    folder: FileInfo
    sketch: Sketch
    is_the_servers: bool
    digest: str  # changes with any file in the folder


def of_the_reference(context: Context) -> Weights:
    if context.reference is None or context.reference.model is None:
        raise UserError("This needs the model's own code as the reference. Give --against model.")
    api, given = Api(context, context.server()), context.reference.model
    served = api.server.launch.absolute(api.serving.model_path)
    if not (path := given or served):
        raise UserError(f"The server does not say which files it runs from. {GIVE_A_FOLDER}")
    inside = with_the_servers_files(context)
    try:
        folder, files = files_of(inside, path)
        found = sketch(inside, path)
    except InterruptedStepError:
        raise
    except ToolError as error:
        raise UserError(f"The model cannot be read. {error} {GIVE_A_FOLDER}") from None
    if found.is_gguf:
        raise UserError(f"{path} is a GGUF, which would agree with its own mistakes. {GIVE_A_FOLDER}")
    if folder.kind != "directory" or not found.parameters:
        raise UserError(f"{path} is no folder of whole safetensors. {GIVE_A_FOLDER}")
    stamps = sorted((name, each.real_path, each.size, each.changed) for name, each in files.items())
    digest = sha256(repr((stamps, found)).encode()).hexdigest()[:16]
    return Weights(folder, found, not given or _is_at(inside, served, folder), digest)


def _is_at(context: Context, path: str | None, folder: FileInfo) -> bool:
    try:
        return path is not None and locate(context, path).real_path == folder.real_path
    except InterruptedStepError:
        raise
    except ToolError:
        return False
