"""The files that a trial edits are copied first. Calls and results go on naming the server's own."""

import posixpath
import re
import shlex
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Mutation, Preview
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import way_back
from orchestrator_tools.server.package import source_root
from orchestrator_tools.values.launch import Launch

T = TypeVar("T")

# Given a checkout and a new folder. What git does not track at the top, such as weights, is only linked.
_COPY_CHECKOUT = """
cd "$1" && mkdir "$2" && for entry in .[!.]* *; do
    [ -e "$entry" ] || continue
    if [ "$entry" = .git ] || [ -n "$(git -c safe.directory='*' ls-files -- ":(literal)$entry" | head -n 1)" ]
    then set -- "$@" "./$entry"
    else ln -s "$1/$entry" "$2/$entry" || exit
    fi
done && to=$2 && shift 2
"""
_IF_IT_FITS = """
[ $((2 * $(du -skc "$@" | tail -n 1 | cut -f 1))) -lt "$(df -Pk "${to%/*}" | awk 'END {print $4}')" ] ||
    { echo "it would take over half of the free disk" >&2; exit 1; }
cp -pRP "$@" "$to"
"""


def renamed(value: T, names: dict[str, str]) -> T:
    """Any JSON value, with these paths replaced wherever they stand in a text."""
    new: Any = value
    if isinstance(value, dict):
        new = {renamed(key, names): renamed(each, names) for key, each in value.items()}
    elif isinstance(value, list):
        new = [renamed(each, names) for each in value]
    elif isinstance(value, str) and names:
        paths = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        new = re.sub(rf"(?:{paths})(?![\w.-])", lambda found: names[found[0]], value)
    result: T = new
    return result


@dataclass
class OwnFiles:
    subject: Context
    launch: Launch  # the subject's
    folder: str
    moved: dict[str, str] = field(default_factory=dict)
    _package: str | None = None  # the engine's, once it is among them

    @property
    def back(self) -> dict[str, str]:
        return {ours: theirs for theirs, ours in self.moved.items()}

    def edit(self, mutation: Mutation[Any, Any], given: dict[str, Any]) -> Preview:
        """Make a change in the copy's own files, and verify it."""
        if "to" in given:
            self._place(str(given["to"]))
        elif "path" in given:
            self._copy(str(given["path"]))
        else:
            raise ToolError(f"What {mutation.name} changes cannot be known, so it cannot be tried on a copy.")
        context = replace(self.subject, name=posixpath.basename(self.folder))
        args: Args = mutation.args.model_validate(renamed(given, self.moved))
        plan = mutation.prepare(context, args)
        if outside := [path for path in plan.preview.touches if not self._is_ours(path)]:
            raise ToolError(f"{outside[0]} is the server's own file, so it is not changed for a copy.")
        if not plan.preview.needed:
            raise ToolError(renamed(plan.preview.summary, self.back))
        try:
            for name, data in plan.files.items():
                context.outer_host.save(context.saved(name), data)
            mutation.apply(context, plan.record)
            if not (check := mutation.verify(context, plan.record)).ok:
                raise ToolError(renamed(check.detail, self.back))
        finally:
            context.outer_host.run(["rm", "-rf", context.saved("")])
        return Preview.model_validate(renamed(plan.preview.model_dump(), self.back))

    def used_by(self, launch: Launch) -> Launch:
        """The launch that loads them. A container gets them by its mounts."""
        if launch.in_container:
            made = {theirs: ours for theirs, ours in self.moved.items() if not self.subject.host.stat(theirs)}
            return launch.model_copy(update={"argv": renamed(launch.argv, made)})
        entry = len(launch.entry)  # its Python stays where it is, among its packages
        argv = launch.argv[:entry] + renamed(launch.argv[entry:], self.moved)
        launch = launch.model_copy(update={"argv": argv})
        if self._package is None:
            return launch
        package, env = renamed(self._package, self.moved), launch.env or {}
        first = posixpath.dirname(package)
        launch.env = env | {"PYTHONPATH": ":".join(filter(None, [first, env.get("PYTHONPATH")]))}
        launch.cwd = first if launch.cwd == posixpath.dirname(self._package) else launch.cwd
        if source_root(self.subject, launch) != package:
            raise ToolError(
                "A copy would still import the server's own source, so an edit cannot be tried on one."
            )
        return launch

    def _place(self, path: str) -> str:
        folder = f"{self.folder}/{len(self.moved)}"
        self.subject.host.run(["mkdir", "-p", "-m", "755", folder])
        self.moved[path] = f"{folder}/{posixpath.basename(path)}"
        return self.moved[path]

    def _copy(self, path: str) -> None:
        if renamed(path, self.moved) != path:
            return
        package = source_root(self.subject, self.launch)
        checkout = self._checkout_of(package) if package else None
        root = checkout or package
        if root and f"{path}/".startswith(f"{root}/"):
            self._package = package
        elif named := next((each for each in self._named if f"{path}/".startswith(f"{each}/")), None):
            root, checkout = named, None
        else:
            raise ToolError(
                f"{path} is neither the engine's source nor named by its launch, so no copy would read it."
            )
        script = (_COPY_CHECKOUT if checkout else 'to=$2; set -- "$1"') + _IF_IT_FITS
        done = self.subject.host.run(["sh", "-ec", script, "sh", root, self._place(root)], timeout_s=600)
        if done.code != 0:
            raise ToolError(f"{root} could not be copied: {done.stderr.strip()[-300:]}")

    @property
    def _named(self) -> list[str]:
        """The paths that the launch gives in full, as the host has them."""
        place, named = self.launch.place, way_back.named_paths(self.launch, None)
        whole = [path for path, (_, word) in named.items() if word.startswith("/")]
        return list(filter(None, map(place.on_host, whole))) if place else whole

    def _checkout_of(self, package: str) -> str | None:
        """Only one that holds its own repository: a worktree's copy would share the server's HEAD."""
        git = f"git -c safe.directory='*' -C {shlex.quote(package)}"
        asked = f"{git} ls-files --error-unmatch . > /dev/null && {git} rev-parse --show-toplevel"
        root = self.subject.host.run(asked).stdout.strip()
        found = self.subject.host.stat(f"{root}/.git") if root else None
        return root if found and found.kind == "directory" and found.real_path == f"{root}/.git" else None

    def _is_ours(self, path: str) -> bool:
        """A link in the copy may lead back to the server's files."""
        while path.startswith("/") and (found := self.subject.host.stat(path)) is None:
            path = posixpath.dirname(path)
        return (
            path.startswith("/") and found is not None and f"{found.real_path}/".startswith(f"{self.folder}/")
        )
