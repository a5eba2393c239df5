"""What an engine module must say. Nothing outside this package knows one engine from another."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from orchestrator_tools.engines.activity import Signs
from orchestrator_tools.engines.adapters import Adapter
from orchestrator_tools.engines.drafts import Drafting, DraftRules
from orchestrator_tools.engines.http import Get, Post, dig, json_body
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.options import Option
from orchestrator_tools.engines.profiling import Profiling
from orchestrator_tools.engines.scoring import Scoring
from orchestrator_tools.engines.served import ServedModel, cards, distinct
from orchestrator_tools.engines.settings import Method, Settings
from orchestrator_tools.engines.traits import Traits
from orchestrator_tools.host.values import HttpReply

FlagValue = str | int | float | bool | dict[str, Any] | list[Any]


class Speculation(BaseModel):
    """Speculative decoding as it really runs, in words common to all engines. None is unknown."""

    active: bool | None = None
    method: Method | None = Field(None, description="lower case: eagle, eagle3, mtp, ngram, draft")
    draft_path: str | None = None
    depth: int | None = Field(None, description="most draft tokens that one step can accept")
    topk: int | None = None
    min_probability: float | None = Field(None, description="drafting stops below this confidence")
    draft_class: str | None = None
    aux_layers: list[int] | None = Field(None, description="layers captured, if the engine tells")


class Serving(BaseModel):
    """The settings in force, from the server's own routes and log. None is unknown."""

    version: str | None = None
    model_path: str | None = None
    model_name: str | None = Field(None, description="the name that requests must give")
    model_class: str | None = None
    context_length: int | None = Field(None, description="tokens per request")
    total_context: int | None = Field(None, description="tokens that all slots have between them")
    max_running: int | None = Field(None, description="over all data-parallel workers")
    cuda_graphs: bool | None = None
    cuda_graph_max_batch: int | None = None
    graphs_off_because: str | None = Field(None, description="as logged, if the engine turned them off")
    cache_tokens: int | None = Field(None, description="that the KV cache of one worker holds")
    prefix_cache: bool | None = None
    truncates_prompts: bool | None = None
    kv_cache_type: str | None = None
    threads: int | None = None
    ranks: int | None = None
    attention_backend: str | None = None
    prefill_batch: int | None = None
    memory_share: float | None = None
    speculation: Speculation = Speculation()
    effective: dict[str, Any] = Field({}, description="by flag name, as in speculative_num_steps")


@dataclass(frozen=True)
class Prompt:
    text: str
    max_tokens: int
    temperature: float = 0
    chat: bool = True  # False sends raw text, with no template
    history: list[dict[str, str]] = field(default_factory=list)  # earlier chat turns
    reuse_cache: bool = False


@dataclass(frozen=True)
class Generation:
    text: str
    tokens: int
    prompt_tokens: int | None
    cached_tokens: int | None
    first_token_s: float
    last_token_s: float
    drafting: Drafting | None  # None where the reply does not tell


@dataclass(frozen=True)
class Command:
    """A server's command line and the variables it runs with."""

    argv: list[str]
    env: dict[str, str]


@dataclass(frozen=True)
class Running:
    """A launch, and what the server that came of it said of itself."""

    command: Command
    config: dict[str, Any]
    serving: Serving


class Engine(ABC):
    name: ClassVar[str]  # as playbooks write it
    package: ClassVar[str | None]  # its Python package, if it has one
    variables: ClassVar[str] = ""  # a pattern for the first word of the variables that it reads
    default_port: ClassVar[int]
    passive_route: ClassVar[str]  # answers 200 once the server is up, and generates nothing
    own_route: ClassVar[str | None] = None  # answers with JSON on this engine alone
    own_field: ClassVar[str] = "model_path"  # in that JSON
    signs: ClassVar[Signs]  # how it shows that it served a request
    ready_line: ClassVar[str]
    early_line: ClassVar[str | None] = None  # logged if it answers `passive_route` before its warm-up ends
    help_flag: ClassVar[str] = "--help"  # lists every flag
    drafts: ClassVar[DraftRules] = DraftRules()
    scoring: ClassVar[Scoring] = Scoring()
    profiling: ClassVar[Profiling | None] = None
    config_flag: ClassVar[str | None] = None  # names a YAML file of further flags
    draft_shape: ClassVar[tuple[str, ...]] = ()  # flags that it takes all together, or chooses itself
    traits: ClassVar[Traits] = Traits()

    @property
    def is_python(self) -> bool:
        return self.package is not None

    @property
    def default_ports(self) -> list[int]:
        """Of all its builds."""
        return [port for port in (self.default_port, self.traits.later_port) if port]

    def port_in_help(self, help_text: str) -> int | None:
        """The installed build's default. Only an engine whose builds differ need read it."""
        return None

    @abstractmethod
    def entry_length(self, argv: list[str]) -> int | None:
        """How many leading words start this engine's server; None if it is something else."""

    @abstractmethod
    def known_flags(self, help_text: str) -> dict[str, str]:
        """Each spelling in the installed version's `--help`, mapped to its main spelling."""

    def described_flags(self, help_text: str) -> dict[str, Option]:
        """Each spelling in the installed version's `--help`, with what that says of it."""
        return {}

    @abstractmethod
    def usual_flags(self) -> list[str]:
        """The flags that the adapter itself knows, for where `--help` cannot be run."""

    @abstractmethod
    def requested(
        self, command: Command, config: dict[str, Any], help_text: str | None = None
    ) -> dict[str, FlagValue]:
        """What the user asked for, by main spelling, from flags, variables and the config file.

        Without `help_text`, only the aliases of the flags that the adapter itself uses are known.
        """

    @abstractmethod
    def canonical(self, flags: dict[str, FlagValue], help_text: str | None = None) -> dict[str, Any]:
        """Flags in any spelling as single values under their main, dotted names."""

    @abstractmethod
    def needs_help(self, command: Command, config: dict[str, Any], serving: Serving, log: str) -> bool:
        """Whether the launch may use an alias that only `--help` knows. Asking can take half a minute."""

    @abstractmethod
    def edit(
        self,
        command: Command,
        set_flags: dict[str, FlagValue],
        unset: list[str],
        help_text: str | None,
        config: dict[str, Any] | None = None,
    ) -> Command:
        """Apply a change to every alias and variable of each flag, leaving all other words alone.

        True is a bare flag and False removes one. A dotted name is one key inside a JSON flag.
        Raises ToolError, with the closest names, for a flag that `help_text` lacks or calls removed,
        and for removing what `config`, the config file's mapping, would bring back.
        """

    @abstractmethod
    def configure(
        self,
        command: Command,
        wanted: Settings,
        before: Running,
        help_text: str | None,
    ) -> Command:
        """Turn settings into flags and variables. Raises ToolError for one that this engine lacks."""

    @abstractmethod
    def settings(self, running: Running) -> Settings:
        """What is in force: as the server reports it, or else as its launch says."""

    @abstractmethod
    def expected(self, command: Command, before: Running) -> Settings:
        """What would be in force if `command` took the place of the launch `before`."""

    @abstractmethod
    def missed(self, wanted: Settings, running: Running) -> dict[str, Any]:
        """The settings asked for whose value in force is known to differ, each with that value."""

    @abstractmethod
    def cards(self, command: Command, config: dict[str, Any]) -> list[int] | None:
        """Which of the GPUs that a launch can see it takes, counted from 0. None: all, or unknown."""

    @abstractmethod
    def default_features(self, serving: Serving) -> list[tuple[str, dict[str, Any]]]:
        """What is on and often guilty: a label for each, and the settings that turn it off."""

    def other_caches(self, requested: dict[str, FlagValue]) -> list[tuple[str, dict[str, FlagValue]]]:
        """Those that stay on when the prefix cache is off: a label for each, and the flags that end it."""
        return []

    @abstractmethod
    def serving(self, get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
        """Read the settings in force. `log` is the latest start's log, and may be empty."""

    @abstractmethod
    def overridden(self, requested: dict[str, FlagValue], serving: Serving) -> dict[str, Any]:
        """The requested flags, in any spelling, whose value in force is known to differ."""

    @abstractmethod
    def fakes(self, requested: dict[str, FlagValue], env: dict[str, str]) -> list[str]:
        """Settings in use that fake acceptance or buy it with worse output."""

    @abstractmethod
    def flag_of_variable(self, name: str) -> str | None:
        """The flag that this variable stands for, if the engine reads it as one."""

    def spans_nodes(self, requested: dict[str, FlagValue]) -> bool:
        return False

    def only_scores(self, get: Get, log: str, requested: dict[str, FlagValue]) -> bool:
        """Whether it was started to embed or rerank, and not to generate. This sends no work."""
        return False

    def own_reply_limit(self, route: str, requested: dict[str, FlagValue]) -> int | None:
        """The tokens after which it ends a reply whose request names no limit. None: no known limit."""
        return None

    def request_defaults(self, post: Post) -> dict[str, Any]:
        """The sampling settings in force that only a reply shows. This may send one short request."""
        return {}

    def sampling_defaults(self, get: Get) -> dict[str, Any] | None:
        """Those in force, if a route shows them."""
        return None

    def adapters(self, get: Get, requested: dict[str, FlagValue]) -> list[Adapter] | None:
        """Those that are loaded."""
        listed = dig(json_body(get("/v1/models")), "data")
        if not isinstance(listed, list):
            return None
        names = sorted(card["id"] for card in listed if dig(card, "parent"))
        return [Adapter(name, on={self.scoring.adapter_field: name}) for name in names]

    def models(self, get: Get) -> list[ServedModel]:
        """Those that it offers. Asking loads none of them."""
        return [ServedModel(card, True, other_names=names) for card, names in distinct(cards(get))]

    def name_in_requests(self, model: ServedModel, name: str) -> str:
        """For one of the model's listed names."""
        return name

    def route_to(self, model: ServedModel, route: str) -> str:
        """With the query that makes a route one of this model's."""
        return route

    def log_of(self, model: ServedModel, log: str) -> str:
        """The part of the server's log that is about this model."""
        return log

    def flags_of(self, model: ServedModel) -> dict[str, FlagValue]:
        """Those that the server has given this model, beside its own."""
        return {}

    def trained_context(self, post: Post, serving: Serving) -> int | None:
        """The tokens that the model was made for, if the server tells. This sends no work."""
        return None

    def sendable(self, body: dict[str, Any]) -> dict[str, Any]:
        """A request to generate, less the fields that must not go to this engine."""
        return body

    @abstractmethod
    def request(self, prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
        """The route and body of one streamed generation."""

    @abstractmethod
    def generation(self, reply: HttpReply) -> Generation:
        """Read the reply to `request`. Raises ToolError with the server's words if it failed."""

    @abstractmethod
    def load(self, get: Get) -> Load:
        """How busy the server is, and its totals so far."""

    @abstractmethod
    def logged_accept_lengths(self, log: str) -> list[float]:
        """Accept lengths that the server logged, oldest first, by the one definition."""

    @abstractmethod
    def latest_start(self, log: str) -> str:
        """The part of an appended-to log that its latest start wrote."""

    @abstractmethod
    def api_key(self, requested: dict[str, FlagValue], env: dict[str, str]) -> str | None: ...
