"""A copy of a model with another config, for an experiment to serve from."""

import json
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Mutation, Plan, Preview, Verification, Writes
from orchestrator_tools.errors import ToolError
from orchestrator_tools.files.rewrite import Edit, digest, unified_diff
from orchestrator_tools.models import gguf_copy
from orchestrator_tools.models.files import PathArgs, locate, read_json
from orchestrator_tools.supervisors.inside import on_the_host, with_the_servers_files


class CopyArgs(PathArgs):
    to: str = Field(description="the new folder or GGUF file")
    config: dict[str, Any] = Field({}, description="config.json or GGUF keys to set; null removes")


class CopyRecord(BaseModel):
    source: str
    to: str
    config: str
    gguf: gguf_copy.GgufCopy | None = None


class ModelCopy(Mutation[CopyArgs, CopyRecord]):
    """Copy a model with an edited config.json or GGUF metadata, to serve from."""

    name = "model_copy"
    args = CopyArgs
    record = CopyRecord

    def prepare(self, context: Context, args: CopyArgs) -> Plan[CopyRecord]:
        place = on_the_host(context, locate(with_the_servers_files(context), args.path))
        source = place.path
        if context.host.stat(args.to):
            raise ToolError(f"{args.to} already exists. Name a new one, or remove that one.")
        if place.kind != "directory":
            if not args.to.startswith("/"):
                raise ToolError("Give `to` as an absolute path, as the server will be given it.")
            preview, copy = gguf_copy.plan(context, place, args.to, args.config)
            return Plan(preview, CopyRecord(source=source, to=args.to, config="", gguf=copy))
        if context.host.stat(f"{source}/config.json") is None:
            raise ToolError(f"{source} has no config.json to edit.")
        config = read_json(context, context.host.stat(f"{source}/config.json"))
        before = (json.dumps(config, indent=2) + "\n").encode()
        for dotted, value in args.config.items():
            _set(config, dotted.split("."), value)
        after = json.dumps(config, indent=2) + "\n"
        preview = Preview(
            summary=f"Copy {source} to {args.to}, linking to its weights",
            diff=unified_diff(Edit(f"{args.to}/config.json", before, after.encode())),
            touches=[args.to],
            copied_from=source,
        )
        return Plan(preview, CopyRecord(source=source, to=args.to, config=after))

    def writes(self, record: CopyRecord) -> Writes:
        return Writes([record.to])

    def apply(self, context: Context, record: CopyRecord) -> None:
        if record.gguf:
            gguf_copy.write(context, record.source, record.to, record.gguf)
        else:
            context.host.link_tree(record.source, record.to, {"config.json": record.config.encode()})

    def verify(self, context: Context, record: CopyRecord) -> Verification:
        if record.gguf:
            return gguf_copy.check(context, record.to, record.gguf)
        if context.host.digests([f"{record.to}/config.json"]) != [digest(record.config.encode())]:
            return Verification(ok=False, detail=f"{record.to}/config.json does not hold the new config.")
        original, copy = (
            {i.path.rsplit("/", 1)[-1]: i.real_path for i in context.host.walk(folder, depth=1)[0]}
            for folder in (record.source, record.to)
        )
        if wrong := [
            name for name in original if (original[name] == copy.get(name)) == (name == "config.json")
        ]:
            return Verification(ok=False, detail=f"In {record.to}, {wrong[0]} is not as it should be.")
        return Verification(ok=True, detail="The copy has its own config, and links to the same weights.")

    def undo(self, context: Context, record: CopyRecord) -> None:
        if record.gguf:
            gguf_copy.remove(context, record.to, record.gguf)
        if context.host.stat(record.to) is None:
            return
        own = [
            i
            for i in context.host.walk(record.to, depth=1)[0]
            if i.real_path.rsplit("/", 1)[0] == _real(context, record.to)
        ]
        if context.host.digests([info.path for info in own]) != [digest(record.config.encode())]:
            raise ToolError(f"{record.to} was changed by someone else since, so it was left alone.")
        context.host.remove_tree(record.to)

    def verify_undo(self, context: Context, record: CopyRecord) -> Verification:
        gone = context.host.stat(record.to) is None
        return Verification(ok=gone, detail=f"{record.to} is {'gone' if gone else 'still there'}.")


def _real(context: Context, path: str) -> str | None:
    info = context.host.stat(path)
    return info.real_path if info else None


def _set(config: dict[str, Any], keys: list[str], value: Any) -> None:
    if len(keys) > 1:
        if not isinstance(config.get(keys[0]), dict):
            config[keys[0]] = {}
        _set(config[keys[0]], keys[1:], value)
    elif value is None:
        config.pop(keys[0], None)
    else:
        config[keys[0]] = value
