"""What counts as a debug print, a flag and a harmless call. Data only, and quick to import."""

import sys

OWN_PREFIX = "_orchestrator_print_"

# A Python regular expression, matched line by line: [EAGLE3-DEBUG], "DEBUG ...", "debug: ...", # debug
MARKER = (
    r"\[(?:[\w .:-]*[ _.:-])?(?i:debug|dbg)(?:[ _.:-][\w .:{}-]*|\d*)\]"
    r"""|["'](?:\\n|[^\w"'])*(?:(?:\w+[ -])?(?:DEBUG|DBG)\b|(?i:debug|dbg):)"""
    r"|\) *# *(?i:debug|dbg)\b"
    rf"|{OWN_PREFIX}"
)

PRINTER = (
    r"(?:builtins\.)?print|(?:pprint\.)?pprint|sys\.std(?:out|err)\.write"
    r"|(?:(?:\w+\.)*(?:\w*_)?(?i:log|logger|logging)|(?:\w+\.)?getLogger\(.*\))"
    r"\.(?:debug|info|warn|warning|error|critical|exception|log)(?:_once)?"
)
STREAMS = ("sys.stdout", "sys.stderr", "sys.__stdout__", "sys.__stderr__", "stdout", "stderr")
FLAG_WORD = r"(?i)debug|dbg|print|logged|dumped|shown|once"


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Any other package may be imported for what importing it does.
SAFE_TO_UNIMPORT = sys.stdlib_module_names | {"torch", "numpy"}

# These run through their argument, which uses it up if it is an iterator.
CONSUMERS = _names("all any dict enumerate frozenset join list max min set sorted sum tuple zip")
ITERATOR_MAKERS = _names("enumerate filter iter map open reversed zip")
ITERATOR_NAME = r"(?i)(?:^|_)(?:it|iter|iterator|iterable|gen|generator|stream|reader|weights)$"

PURE_FUNCTIONS = CONSUMERS | _names(
    """abs bool callable dir float format getattr globals hasattr hex id int isinstance issubclass len range
    repr round str type vars getLogger get_tensor_model_parallel_rank get_tensor_model_parallel_world_size"""
)
# Methods of tensors, strings and dicts, and functions of torch, os and time, by their last name.
PURE_METHODS = CONSUMERS | _names(
    """abs allclose amax amin argmax argmin clone contiguous count count_nonzero cpu current_device data_ptr
    detach dim dumps element_size endswith equal flatten float format format_exc get get_device get_rank
    get_world_size getenv getLogger getpid half int is_contiguous is_current_stream_capturing is_initialized
    is_tensor isfinite isinf isnan item items keys long lower mean median memory_allocated monotonic
    ndimension nonzero norm numel numpy perf_counter reshape round size split sqrt squeeze startswith std
    stride strip time tolist topk unique unsqueeze upper values var view"""
)
# `get` reads a dict, but takes from a queue.
QUEUE_NAME = r"(?i)queue|(?:^|[._])q$|requests|session|client"

MUTATORS = _names(
    """add append clear close delattr discard exec exit extend insert next pop popitem popleft put read
    readline recv remove reverse send setattr setdefault sort update write"""
)
