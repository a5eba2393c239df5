"""Small facts in which the engines differ. The defaults are those of an OpenAI-style server on PyTorch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    # Its launch
    default_host: str = "127.0.0.1"
    later_port: int | None = None  # the default of later builds, where that has changed
    has_one_socket: bool = False  # it listens on its clients' port and on no other
    takes_hub_names: bool = True  # `org/model` may name a model in Hugging Face's cache
    download_flag: str | None = None  # makes the server write the model's file itself
    log_file_flag: str | None = None  # names a log, which each start empties
    key_file_flag: str | None = None  # names a file of API keys
    reuse_port_flag: str | None = None  # builds that lack it bind their port in another way
    tls_flag: str = "--ssl-keyfile"  # with it, the server speaks HTTPS

    # Its processes
    libraries: tuple[str, ...] = ()  # how the file names of its own shared libraries begin
    worker_title: str | None = None  # how the title of a worker process begins, in lower case

    # Its requests
    is_standard_only: bool = False  # nothing is known of it but OpenAI's routes and fields
    refuses_limit_beyond_context: bool = True  # with HTTP 400, if a reply of that length would not fit
    reports_cached_tokens: bool = False  # in every reply, however it was launched
    caches_in_blocks: bool = True  # of over 500 tokens for some models, so a short prompt may reuse nothing
    requests_switch_cache: bool = False  # one can use the prefix cache though the launch turned it off
    template_route: str | None = None  # shows the prompt that it makes of a chat
