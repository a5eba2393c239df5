"""Cuts the prompts and replies of a server's clients out of its log, and keeps the engine's own words.

Each line stays one line, so line numbers hold. Text that is no log, such as source code, is left alone.
This file is also run on the host, so it keeps to the standard library of Python 3.8.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

LONGEST_PREFIX = 400
MOST_REMEMBERED = 10_000
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
MARK = re.compile(r"\[client text cut: \d+ characters?[^\[\]\n]*\]")


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


# How an engine's message begins, behind whatever journald, Docker or grep has put before it.
_LLAMA_STAMP = r"\d\.\d\d\.\d{3}\.\d{3}(?:\x1b\[\d+m)? (?:\x1b\[\d+m)?"
_VLLM_STAMP = re.compile(r"\b[A-Z]{4,8}\S{0,9} \S{0,9}\d\d-\d\d \d\d:\d\d:\d\d\S* \S+:\d+\]")
_AT_START = r"(?:^|[:|\]Z)] |\t|\d[:-]|\dm)"
_LLAMAS_MESSAGE = _any_of(
    rf"{_LLAMA_STAMP}[DIWE] ",
    rf"{_AT_START}(?:[DIWE] )?(?:srv|slot|que|res) +[\w()]+: ",
    r" (?:systemd\[\d+\]|kernel): |failed to parse grammar$",
)
STAMP = _any_of(
    _LLAMAS_MESSAGE.pattern,
    r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[^\]]{0,60}\] ",
    _VLLM_STAMP.pattern,
    rf"{_AT_START}(?:INFO|WARNING|ERROR|DEBUG):[ \w]",
)
# What a process writes without a stamp, when it dies or starts.
_UNSTAMPED = re.compile(
    _AT_START + r"""(?:Traceback \(most|  File "|terminate called|Fatal Python|Segmentation fault|Aborted"""
    r"""|Killed|\S+\.(?:c|cpp|cu|h):\d+: |GGML_|CUDA error|During handling|The above exception|usage: """
    r"""|error: invalid argument|error while handling |build: \d|(?:ggml|llama|common|load)_\w+: )"""
)
_TROUBLE = _any_of(
    r"\w(?:Error|Exception)(?:\([\w.]+\))?: ", r"what\(\): |got exception: ", r"\[type=\w+, input_value="
)
_DEBUG = _any_of(rf"{_LLAMA_STAMP}D ", r"\bDEBUG\S{0,9} \S{0,9}\d\d-\d\d \S+ \S+\] ")
_ABOUT_THE_START = _any_of(
    r"server_args=|non-default args: |with config: |example_format|input_value=ArgsKwargs\(",
    r" (?:load|load_tensors|print_info|create_tensor|llama_model_\w+|ggml_\w+|done_getting_tensors): ",
)
# Docker's own files, and `journalctl -o json`.
_WRAPPED_IN_JSON = re.compile(
    r'(?:(?<!\\)\{"log"|"MESSAGE") ?: ?("(?:[^"\\]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*")'
)
# Not logs, but they hold requests all the same: llama-server's /slots, and `py-spy dump --locals`.
_SLOT = re.compile(r'"(?:is_processing|id_task)": ?[tf\d-]')
_FRAMES_LOCALS = re.compile(r"\.py:\d+\)\n +(?:Arguments|Locals):\n")

# After these words llama-server prints a client's text as it was sent, line ends and all.
_VERBATIM = _any_of(
    r"log_server_r\w*: request: (?!(?:GET|POST|PUT|HEAD|DELETE|OPTIONS) /\S* \S+ \d{3}\s*$)",
    r"\| (?:old|new): \.\.\. ",
    r"error parsing grammar: (?:expecting (?:'.{1,3}'|[\w ]+?) at|[A-Za-z ]+?(?= at | '| \[client)(?: at)?|)",
    r"error initializing grammar sampler for grammar:",
)
# After these, the rest of the message is a client's text.
_LEAD_IN = _any_of(
    # llama-server
    r"last read: |Failed to parse input at pos \d+: |Failed to parse up to error: |Invalid diff: ",
    r"log_server_r\w*: response: |converted request: |streamed chunk: |to_send: |launching slot : ",
    r"Parsing chat message: |Partial parse: ",
    r"Parsed message: |Parsing (?:PEG )?input with format [^:]*: |Tool call mismatch: |content part[ \w]*: ",
    r"next token: |(?:prompt|prefill) token(?: +\d+)?: |draft candidate +\d+, pos +\d+: |accepting piece: ",
    r"Grammar(?: \(\w*\))?: |Converted grammar: |Grammar (?:trigger|still awaiting)\w* |generated parser:",
    r"[Gg]eneration prompt: |Failed to process regex: |sampler by name |\| task \d+ \|(?=(?: +\d+)+\s*$)",
    # SGLang
    r"(?:Receive|Receive OpenAI|Finish): obj=|Finish: in=",
    r"""\\?"event\\?": ?\\?"request\.[\w.]+\\?",|"request_parameters\\?": (?=\\?"?\{)""",
    r"Failed to parse JSON part: |tool call (?:details )?from: |tool call payload: |detect_and_parse: ",
    r"Unparsed [\w ]*output[^:]*: |output message: |parse_streaming_increment: ",
    # vLLM
    r"Request \S+ JSON body: |response_body=|error placeholder: |citation payload: |matching user input: ",
    r"Skipping text |got diff |against new ones: |diffing old arguments: |converter failed[^:]*: ",
)
# llama-server gives the reason for refusing a request, and then the part that it refused.
_REFUSAL = re.compile(r"got exception: |send_error: ")
_REFUSED_PART = _any_of(
    r"(?i:\b(?:invalid|unknown|unsupported|unrecognized|unexpected|expected|missing|got|found|received)\b"
    r"[^:]{0,80}|parse tool call[^:]{0,80}|\bpattern|\bref [^:]*): ",
    r'(?=[{\[](?:\\n| |\{){0,20}\\")',
)
_REFUSAL_ENDS = re.compile(r'\\?",\\?"type\\?":\\?"\w+\\?"\}\}\s*$')

# In any message, a value under one of these names. It is also how a traceback prints a request.
_FIELD = re.compile(
    r"(?<![\w-])(?:(?:[a-z]+_){0,3}(?:[Pp]rompts?|texts?|content|messages|body|token_ids|input_ids|output_ids)"
    r"|(?:[a-z]+_){1,3}(?:output|input|arguments|grammar)|Model output|input_value|fill_ids|generated|stop"
    r"|stop_strs|stopping_word|bad_words|key_string|json_schema|regex|ebnf|structured_outputs|guided_decoding"
    r"""|(?:inputs?|outputs?|arguments|grammar|query|documents|tools)(?=\\?["']?(?:=|: ?)\\?["'\[{]))"""
    r"""(?:\\?["']: ?|: +| ?= ?)(?![=\s])|Parsed value (?=')"""
)
_NO_TEXT = re.compile(
    r"""(?:None|null|[Tt]rue|[Ff]alse|-?[\d.]+(?: tokens)?|''|""|\[\]|\{\})\s*(?:[,;)\]}]|$)|\{\w+\}|%[sr]"""
)
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LITERAL_PART = re.compile(rf"""{_STRING}|[\[\](){{}}'"]""")
_LITERAL_BEGINS = re.compile(r"""[bu]?['"]|[\[{(]|\w+\(""")
_LITERAL_ENDS = re.compile(r"[,;.)\]}]|\s*$| of parameter ")
_ONE_WORD = re.compile(
    r'(?:[?&](?:prompt|text|content|input|q|query)=|(?:decode token,|generate_draft:) id=)([^&\s",]+)'
)
_ITEM_OF_A_LIST = re.compile(r' +("(?![a-z_]+",?$)(?:[^"\\]|\\.)+"),?$')  # as jq lays it out

# In wording that nobody has listed, a client's text is still a quoted phrase or a row of token ids.
_QUOTED = re.compile(rf"""(?<![^\s(\[=:,])b?(?:{_STRING})(?![\w'"])""")
_OPEN_QUOTE = re.compile(r"""[\s(\[=:,](?:'[^']*|"[^"]*)$""")
_PHRASE = re.compile(r"(?:[^\W\d_][,.?!:]*(?: +|\\n)+[^\W_]\S*?){2}|[^\x00-\u2fff]{4}")
_NOT_PROSE = re.compile(r"^.[A-Z]{3,7} /|(?:^.| )--?[a-z]|^.(?:pip|uv|export|apt) |[<>=!]=|&&|^./|#include")
_QUOTES_THE_ENGINE = _any_of(
    r"""(?i:message|msg|error|log|event|exception|exc_info)["']: ?$""",
    r"(?:Error|Exception|Errno \d+,)[( ]$|Its last line: $|Assertion $",
)
_TOKEN_IDS = re.compile(
    r"(?:(?<=tokens )|(?<=token )|(?<=_tokens=))(?:\[\d[\d, ]*\]|\{[^{}]+\})|\[\d+(?:, *\d+){7,}[\d, .]*\]?"
)
_COUNT = re.compile(
    r"\b((?:max|max_new|prompt|completion|cached)_tokens|n_predict|temperature|top_[kp])"
    r"""\\?["']?[=:] ?(-?\d{1,9}(?:\.\d{1,4})?)"""
)
_PLACEHOLDER = re.compile(r"""\s*["'`]?(?:\{[a-z_%<]|%[\d.]*[sdr]\b|%\"|["'](?:[,)]|\s*$))""")


def without_client_text(text: str, *, midway: bool = False) -> str:
    """`midway` says that the text is a log's end, and may begin inside a client's text."""
    cutter = Cutter(midway=midway and bool(STAMP.search(text)), is_dump=_is_dump(text))
    return "\n".join(map(cutter.cut, text.split("\n")))


def is_log(text: str) -> bool:
    return bool(STAMP.search(text) or _is_dump(text) or _VERBATIM.search(text))


def _is_stamped(line: str) -> bool:
    return bool(STAMP.search(line, 0, LONGEST_PREFIX))


def _is_dump(text: str) -> bool:
    if _FRAMES_LOCALS.search(text):
        return True
    lines = text.split("\n") if _SLOT.search(text) else []
    return any(_SLOT.search(line) and not _is_stamped(line) for line in lines)


def mark_for(text: str) -> str:
    counts = "".join(f", {name}={value}" for name, value in dict(_COUNT.findall(text)).items())
    return f"[client text cut: {len(text)} character{'' if len(text) == 1 else 's'}{counts}]"


class Cutter:
    """Takes a log's lines in order, since a client's text may go on in the lines below its message."""

    def __init__(self, *, midway: bool = False, is_dump: bool = False) -> None:
        self._is_open = midway
        self._is_verbatim = False
        self._repeated_stamp: str | None = None  # vLLM stamps each line of a message alike
        self._is_dump = is_dump
        self._harmless: set[str] = set()  # most of a log is a few lines over and over, with other numbers

    def cut(self, line: str) -> str:
        wrapped = _WRAPPED_IN_JSON.search(line) if '"log"' in line or '"MESSAGE"' in line else None
        if not wrapped:
            return self._cut_line(line)
        message = json.loads(wrapped[1], strict=False)
        shown = "\n".join(self._cut_line(each) if each else "" for each in message.split("\n"))
        return line if shown == message else line.replace(wrapped[1], json.dumps(shown))

    def _cut_line(self, line: str) -> str:
        if self._is_open and (begins := self._goes_on_at(line)) is not None:
            rest = line[begins:]
            return line if not rest.strip() or MARK.search(rest) else line[:begins] + mark_for(rest)
        self._is_open = False
        wording = line.translate(_DIGITS_AS_ZERO)
        if wording in self._harmless:
            return line
        shown = self._cut_message(line)
        if shown == line and not self._is_open and len(self._harmless) < MOST_REMEMBERED:
            self._harmless.add(wording)
        return shown

    def _cut_message(self, line: str) -> str:
        is_message = _is_stamped(line)
        verbatim, lead_in = _outside_source(_VERBATIM, line), _outside_source(_LEAD_IN, line)
        if lead_in and not (is_message or _TROUBLE.search(line) or _stands_alone(lead_in)):
            lead_in = None
        if first := min(filter(None, [verbatim, lead_in]), key=re.Match.start, default=None):
            # A client may have typed those words, so what stands before them is searched too.
            head = Cutter()._cut_fields(line[: first.start()])
            return head + self._cut_rest(line, first.end(), is_verbatim=first is verbatim)[first.start() :]
        if self._is_dump and (item := _ITEM_OF_A_LIST.match(line)):
            return line.replace(item[1], mark_for(item[1]))
        if not (is_message or self._is_dump or _TROUBLE.search(line)) or _is_about_the_start(line):
            return line
        if refusal := _REFUSAL.search(line):
            if part := _REFUSED_PART.search(line, refusal.end()):
                return self._cut_rest(line, part.end())
        elif (debug := _DEBUG.search(line)) and (data := _first_data(line, debug.end())):
            return self._cut_fields(line[:data]) + self._cut_rest(line, data)[data:]
        return self._cut_fields(line)

    def _goes_on_at(self, line: str) -> int | None:
        """Where the open text goes on in this line. None if the line is the engine's again."""
        if self._repeated_stamp and (at := line.find(self._repeated_stamp)) >= 0:
            return None if _UNSTAMPED.search(line) else at + len(self._repeated_stamp) + 1
        if self._is_verbatim:
            return None if _LLAMAS_MESSAGE.search(line, 0, LONGEST_PREFIX) else 0
        return None if _is_stamped(line) or _UNSTAMPED.search(line, 0, LONGEST_PREFIX) else 0

    def _cut_rest(self, line: str, at: int, *, is_verbatim: bool = False) -> str:
        closing = _REFUSAL_ENDS.search(line, at) if _REFUSAL.search(line, 0, at) else None
        end = closing.start() if closing else len(line.rstrip("\r"))
        rest = line[at:end]
        if MARK.match(rest.lstrip()):
            return line
        in_dump = self._is_dump and not _is_stamped(line)
        is_whole = closing is not None or (not is_verbatim and (in_dump or _is_one_line(rest.strip())))
        self._is_open, self._is_verbatim = not is_whole, is_verbatim
        stamp = _VLLM_STAMP.search(line, 0, at)
        self._repeated_stamp = stamp[0] if stamp else None
        if rest.strip() in ("", "[", "{"):
            return line
        blank = " " if rest.startswith(" ") else ""
        return line[:at] + blank + mark_for(rest.strip()) + line[end:]

    def _cut_fields(self, line: str) -> str:
        line = _ONE_WORD.sub(_with_its_word_cut, line)
        at = 0
        while field := _FIELD.search(line, at):
            at = field.end()
            if (
                MARK.match(line, at)
                or _NO_TEXT.match(line, at)
                or _is_a_label(field)
                or _FIELD.match(line, at)
            ):
                continue
            end = _end_of_literal(line, at)
            if end is None:
                return _cut_phrases(line[:at]) + self._cut_rest(line, at)[at:]
            mark = mark_for(line[at:end])
            line, at = line[:at] + mark + line[end:], at + len(mark)
        return line if self._is_dump and not _is_stamped(line) else _cut_phrases(line)


def _is_about_the_start(line: str) -> bool:
    """Not if the words that say so are inside a client's text."""
    words = _ABOUT_THE_START.search(line)
    if not words:
        return False
    before = line[: words.start() + 1]
    return not (_FIELD.search(before) or _REFUSAL.search(before) or _OPEN_QUOTE.search(before))


def _cut_phrases(line: str) -> str:
    for start, end in reversed(list(_phrases(line, 0, len(line)))):
        line = line[:start] + mark_for(line[start:end]) + line[end:]
    return _TOKEN_IDS.sub(lambda ids: ids[0] if _are_sizes(ids[0]) else mark_for(ids[0]), line)


def _with_its_word_cut(found: re.Match[str]) -> str:
    if MARK.match(found.string, found.start(1)):
        return found[0]
    return found.string[found.start() : found.start(1)] + mark_for(found[1])


def _outside_source(words: re.Pattern[str], line: str) -> re.Match[str] | None:
    """The engine's source holds the same words, in quotes and before a placeholder."""
    found = words.search(line)
    if found and _PLACEHOLDER.match(line, found.end()) and not _is_stamped(line):
        return None
    return found


def _stands_alone(lead_in: re.Match[str]) -> bool:
    """Without a stamp, the words count if they begin the line, or are too odd to be anybody else's."""
    before = lead_in.string[: lead_in.start()]
    is_odd = re.search(r"last read|at pos|obj=|request[._]|_body|sampler by|Parsed", lead_in[0])
    return bool(is_odd or re.search(rf"{_AT_START}(?:[DIWE] | - seq_id \d+, | - )?$", before))


def _is_a_label(field: re.Match[str]) -> bool:
    """llama-server puts its function's name before each message, as in `srv  stop: cancel task`."""
    return bool(
        re.search(r"\b(?:srv|slot|que|res) +$", field.string[max(0, field.start() - 20) : field.start()])
    )


def _first_data(line: str, at: int) -> int | None:
    """A debug message can print anything, so all that it quotes or brackets is taken for a client's."""
    found = re.compile(r"""(?<![\w\x1b])(?:['"`{]|\[(?![\d.]+, \w+\)))""").search(line, at)
    return found.start() if found and not _NO_TEXT.match(line, found.start()) else None


def _is_one_line(text: str) -> bool:
    """JSON and Python's repr escape their line ends."""
    if re.match(r"(?:data: )?[\[{]|\w+\(|\\?\"\w+\\?\":", text):
        return text.endswith(("]", "}", ")", "'", '"', "None"))
    return bool(re.fullmatch(r"""[\d\s]*(?:'.+'|".+")|[\d\s]+""", text))


def _end_of_literal(line: str, at: int) -> int | None:
    """Of the string, list or object that begins here. None if it is bare text, or is not closed."""
    if not _LITERAL_BEGINS.match(line, at):
        return None
    depth = 0
    for part in _LITERAL_PART.finditer(line, at):
        if part[0] in ("'", '"'):
            return None
        if part[0] in ("(", "[", "{"):
            depth += 1
        elif part[0] in (")", "]", "}"):
            depth -= 1
        if depth == 0:
            return part.end() if _LITERAL_ENDS.match(line, part.end()) else None
    return None


def _phrases(line: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for quoted in _QUOTED.finditer(line, start, end):
        if _QUOTES_THE_ENGINE.search(line, max(0, quoted.start() - 20), quoted.start()):
            yield from _phrases(line, quoted.start() + 1, quoted.end() - 1)
        elif _PHRASE.search(quoted[0][:400]) and not _NOT_PROSE.search(quoted[0]):
            yield quoted.span()


def _are_sizes(row: str) -> bool:
    """Batch sizes and layer numbers are in order, and token ids are not."""
    numbers = [int(number) for number in re.findall(r"\d{1,9}", row)]
    return len(numbers) >= 8 and numbers in (sorted(numbers), sorted(numbers, reverse=True))
