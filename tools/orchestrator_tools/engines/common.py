"""The part of `Engine` that follows from an engine's tables."""

import math
import re
from abc import abstractmethod
from pathlib import PurePosixPath
from typing import Any, ClassVar

from orchestrator_tools.engines import logs
from orchestrator_tools.engines.activity import Signs
from orchestrator_tools.engines.base import Command, Engine, FlagValue, Generation, Running, Serving
from orchestrator_tools.engines.command_line import CommandLine, typed
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.engines.generating import read_generation
from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.options import Catalog, Name, Option, Syntax, polarity
from orchestrator_tools.engines.reply import Chunks, chunks_of
from orchestrator_tools.engines.settings import METHODS, OFF, UNQUANTIZED, Settings, cache_bits
from orchestrator_tools.errors import ToolError, did_you_mean
from orchestrator_tools.host.values import HttpReply

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?", re.IGNORECASE)
_PYTHON_OPTIONS_WITH_VALUE = ("-X", "-W")
THREADS_VARIABLE = "OMP_NUM_THREADS"  # what an engine on PyTorch has in place of a flag
_ROUNDED_UP = ("context_length", "max_running", "graph_max_batch")  # to a page, a grid or the workers


class TableEngine(Engine):
    entries: ClassVar[tuple[str, ...]]  # patterns for the program or `-m` module, then any subcommand
    syntax: ClassVar[Syntax]
    first_line: ClassVar[str]  # a pattern for the first thing that a start logs
    serving_frame: ClassVar[str | None] = None  # in the traceback of a start that got past that line
    key_variable: ClassVar[str | None] = None
    signs = Signs()
    lacks: ClassVar[tuple[str, ...]] = ()  # the fields of Settings that mean nothing to it

    def entry_length(self, argv: list[str]) -> int | None:
        start = _past_interpreter(argv) if self.is_python else 0
        words = [PurePosixPath(word).name for word in argv[start : start + 1]] + argv[start + 1 : start + 2]
        for entry in self.entries:
            length = len(entry.split())
            if len(words) >= length and all(map(re.fullmatch, entry.split(), words)):
                return start + length
        return None

    def known_flags(self, help_text: str) -> dict[str, str]:
        return {spelling: option.main for spelling, option in self.described_flags(help_text).items()}

    def described_flags(self, help_text: str) -> dict[str, Option]:
        installed = Catalog(self.syntax, help_text).installed
        return {spelling: option for spelling, option in reversed(installed.items()) if not option.removed}

    def usual_flags(self) -> list[str]:
        return [option.main for option in self.syntax.options if not option.removed]

    def requested(
        self, command: Command, config: dict[str, Any], help_text: str | None = None
    ) -> dict[str, FlagValue]:
        return self._line(command, config, help_text).requested()

    def needs_help(self, command: Command, config: dict[str, Any], serving: Serving, log: str) -> bool:
        catalog = Catalog(self.syntax)
        echoed = {polarity(name.replace("_", "-"))[0] for name in self.echoed_names(serving, log)}
        strange_flag = any(
            not catalog.knows(catalog.resolve(flag).option) and polarity(flag)[0] not in echoed
            for flag in self.requested(command, config)
        )
        prefix, ours = self.syntax.variable_prefix, {option.env for option in catalog.options}
        strange_variable = any(prefix and name.startswith(prefix) for name in command.env.keys() - ours)
        return strange_flag or strange_variable

    def echoed_names(self, serving: Serving, log: str) -> list[str]:
        """The names under which the server repeats its arguments, which are their main spellings."""
        return list(serving.effective)

    def edit(
        self,
        command: Command,
        set_flags: dict[str, FlagValue],
        unset: list[str],
        help_text: str | None,
        config: dict[str, Any] | None = None,
    ) -> Command:
        line = self._line(command, config or {}, help_text)
        for spelling in unset:
            line.unset(spelling)
        for spelling, value in set_flags.items():
            line.set(spelling, value)
        return self._rewritten(command, line)

    def configure(
        self, command: Command, wanted: Settings, before: Running, help_text: str | None
    ) -> Command:
        if not wanted.given():
            return command
        if wanted.speculation not in (None, before.serving.speculation.method, *METHODS):
            hint = did_you_mean(str(wanted.speculation), METHODS)
            raise ToolError(f"No kind of speculation is called {wanted.speculation!r}.{hint}")
        if lacking := [name for name in wanted.given() if name in self.lacks]:
            raise ToolError(f"{self.name} has no setting like {' or '.join(lacking)}. Leave it out.")
        if wanted.captured_layers and not wanted.draft_path:
            raise ToolError(
                "No flag picks the captured layers: the draft's config.json does. Write them into a "
                "model_copy of the draft, as draft_check says, and give that copy as draft_path too."
            )
        drafting = wanted.draft_path or wanted.draft_depth
        if drafting and (wanted.speculation or self.expected(command, before).speculation) == OFF:
            raise ToolError("With speculation off there is no draft to set. Set `speculation` to a method.")
        line = self._line(command, before.config, help_text)
        self.write_settings(line, wanted, before)
        return self._rewritten(command, line)

    @abstractmethod
    def write_settings(self, line: CommandLine, wanted: Settings, before: Running) -> None:
        """Change `line` so that it gives these settings, and as little else as can be."""

    @abstractmethod
    def read_settings(self, line: CommandLine, before: Running) -> Settings:
        """The settings that `line` spells out. `before` tells of the model, which no flag does."""

    def settings(self, running: Running) -> Settings:
        spelled_out = self._spelled_out(running.command, running)
        return Settings(**spelled_out | _reported(running.serving).given())

    def expected(self, command: Command, before: Running) -> Settings:
        old, new = self._spelled_out(before.command, before), self._spelled_out(command, before)
        changed = {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}
        return self.settings(before).model_copy(update=changed)

    def missed(self, wanted: Settings, running: Running) -> dict[str, Any]:
        in_force, spelled_out = self.settings(running).given(), self._spelled_out(running.command, running)
        return {
            name: in_force[name]
            for name, asked in wanted.given().items()
            if name in in_force and not self._gives(name, asked, in_force[name], spelled_out.get(name))
        }

    def _gives(self, name: str, asked: Any, actual: Any, spelled_out: Any) -> bool:
        if name in _ROUNDED_UP:
            return bool(asked <= actual <= max(asked, spelled_out or asked))
        if name == "cache_type" and asked in (UNQUANTIZED, "auto"):
            return asked == "auto" or (cache_bits(actual) or 0) >= 16
        if name == "cache_type" and "fp8" in asked:  # engines add or drop the format, as in fp8_e4m3
            return "fp8" in actual
        if name == "speculation" and actual == "mtp":  # MTP is EAGLE, with a head from the target's own files
            return asked in ("mtp", "eagle")
        return _same(asked, actual) or in_hub_cache(asked, actual)

    def default_features(self, serving: Serving) -> list[tuple[str, dict[str, Any]]]:
        features: list[tuple[str, dict[str, Any]]] = []
        if serving.cuda_graphs:
            features.append(("CUDA graphs", {"cuda_graphs": False}))
        if serving.prefix_cache:
            features.append(("the prefix cache", {"prefix_cache": False}))
        if plainer := self.plainer_attention(serving):
            label = f"the {serving.attention_backend} attention backend"
            features.append((label, {"attention_backend": plainer}))
        if serving.speculation.active:
            features.append(("speculative decoding", {"speculation": OFF}))
        return features

    def cards(self, command: Command, config: dict[str, Any]) -> list[int] | None:
        return self.read_cards(self._line(command, config, None))

    def read_cards(self, line: CommandLine) -> list[int] | None:
        """The same, from its flags."""
        return None

    def plainer_attention(self, serving: Serving) -> str | None:
        """The plainest other attention backend that can serve this model, if there is one."""
        return None

    def _line(self, command: Command, config: dict[str, Any], help_text: str | None) -> CommandLine:
        words = command.argv[self.entry_length(command.argv) or len(command.argv) :]
        return CommandLine(Catalog(self.syntax, help_text), words, command.env, config)

    def _rewritten(self, command: Command, line: CommandLine) -> Command:
        entry = self.entry_length(command.argv)
        if entry is None:
            raise ToolError(f"This command does not start {self.name} itself. Give the server's own command.")
        return Command([*command.argv[:entry], *line.words], line.env)

    def _spelled_out(self, command: Command, before: Running) -> dict[str, Any]:
        return self.read_settings(self._line(command, before.config, None), before).given()

    def overridden(self, requested: dict[str, FlagValue], serving: Serving) -> dict[str, Any]:
        catalog = Catalog(self.syntax)
        leaves = [leaf for flag, value in requested.items() for leaf in _leaves(catalog.resolve(flag), value)]
        return {
            str(name): actual
            for name, asked in leaves
            if (actual := _in_force(name, asked, serving.effective)) is not None
            and not self.honours(str(name), asked, actual, serving)
        }

    def honours(self, flag: str, asked: Any, actual: Any, serving: Serving) -> bool:
        """Whether the value in force is what was asked for, however each is written."""
        return asked in ("auto", -1, "-1") or _same(asked, actual)

    def fakes(self, requested: dict[str, FlagValue], env: dict[str, str]) -> list[str]:
        return []

    def flag_of_variable(self, name: str) -> str | None:
        prefix = self.syntax.variable_prefix
        if not prefix or not name.startswith(prefix):
            return None
        return "--" + name.removeprefix(prefix).lower().replace("_", "-")

    def generation(self, reply: HttpReply) -> Generation:
        return read_generation(reply, self.drafting(chunks_of(reply)))

    def drafting(self, chunks: Chunks) -> Drafting | None:
        """What the stream of one generation says of its drafts."""
        return None

    def logged_accept_lengths(self, log: str) -> list[float]:
        return []

    def latest_start(self, log: str) -> str:
        return logs.latest_start(log, self.first_line, self.ready_line, self.serving_frame)

    def api_key(self, requested: dict[str, FlagValue], env: dict[str, str]) -> str | None:
        key = requested.get("--api-key") or env.get(self.key_variable or "")
        return str(key[0] if isinstance(key, list) else key) if key else None

    def canonical(self, flags: dict[str, FlagValue], help_text: str | None = None) -> dict[str, Any]:
        catalog = Catalog(self.syntax, help_text)
        return {str(n): v for flag, value in flags.items() for n, v in _leaves(catalog.resolve(flag), value)}


def number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) or not math.isfinite(float(value)) else float(value)
    except (TypeError, ValueError):
        return None


def integer(value: Any) -> int | None:
    found = number(value)
    return None if found is None else int(found)


def known(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def round_up(value: int, step: int) -> int:
    return math.ceil(value / step) * step


def write_cache_type(line: CommandLine, cache_type: str, serving: Serving) -> None:
    """For the engines that take --kv-cache-dtype, whose `auto` is FP8 if the checkpoint says so."""
    flag = "--kv-cache-dtype"
    if cache_type != UNQUANTIZED:
        line.set(flag, cache_type)
    elif line.value(flag) not in (None, "auto"):
        line.drop(flag)
    elif (cache_bits(serving.kv_cache_type) or 16) < 16:
        line.set(flag, "bfloat16")


def in_hub_cache(name: Any, path: Any) -> bool:
    """Offline, a hub name becomes its folder in the cache."""
    return f"/models--{str(name).replace('/', '--')}/snapshots/" in str(path)


def _reported(serving: Serving) -> Settings:
    speculation = serving.speculation
    # A draft that ships inside the target is an MTP head, whatever the engine calls its algorithm.
    own_head = speculation.method == "eagle" and speculation.draft_path in (None, serving.model_path)
    method = "mtp" if own_head else speculation.method
    return Settings.found(
        speculation=OFF if speculation.active is False else method,
        draft_path=speculation.draft_path,
        draft_depth=speculation.depth,
        captured_layers=speculation.aux_layers,
        context_length=serving.context_length,
        max_running=serving.max_running,
        cuda_graphs=serving.cuda_graphs,
        graph_max_batch=serving.cuda_graph_max_batch,
        prefix_cache=serving.prefix_cache,
        prefill_batch=serving.prefill_batch,
        threads=serving.threads,
        memory_share=serving.memory_share,
        cache_type=serving.kv_cache_type,
        attention_backend=serving.attention_backend,
        ranks=serving.ranks,
    )


def _past_interpreter(argv: list[str]) -> int:
    """The index of the script or module in `python [options] ...`, and 0 for any other command."""
    if not (argv and _PYTHON.fullmatch(PurePosixPath(argv[0]).name)):
        return 0
    index = 1
    while index < len(argv) and argv[index].startswith("-"):
        if argv[index] == "-c":
            return len(argv)
        index += 2 if argv[index] in _PYTHON_OPTIONS_WITH_VALUE else 1
    return index


def _leaves(name: Name, value: Any) -> list[tuple[Name, Any]]:
    value = typed(value)
    if not isinstance(value, dict):
        return [(name, value)]
    return [leaf for k, v in value.items() for leaf in _leaves(Name(name.option, (*name.keys, k)), v)]


def _in_force(name: Name, asked: Any, effective: dict[str, Any]) -> Any:
    actual = dig(effective, name.option.main.lstrip("-").replace("-", "_"), *name.keys)
    if not isinstance(asked, bool):
        return actual
    if actual is not None or name.keys:
        return actual if isinstance(actual, bool) else None
    # --no-enable-x is in force when enable_x is false.
    stem, on = polarity(name.option.main)
    for setting, value in effective.items():
        other_stem, other_on = polarity(setting.replace("_", "-"))
        if other_stem == stem and isinstance(value, bool):
            return value == (on == other_on)
    return None


def _same(asked: Any, actual: Any) -> bool:
    if isinstance(asked, list) or isinstance(actual, list):
        ones, others = (value if isinstance(value, list) else [value] for value in (asked, actual))
        return len(ones) == len(others) and all(map(_same, ones, others))
    one, other = number(asked), number(actual)
    if one is not None and other is not None:
        return math.isclose(one, other, rel_tol=1e-6)
    return str(asked).rstrip("/").casefold() == str(actual).rstrip("/").casefold()
