"""Finds the values that stand after a secret's name, in commands, settings and source code."""

import re
from collections.abc import Container, Iterator

from orchestrator_tools.shell.secrecy import NAME, is_secret, looks_random, names_secret

Span = tuple[int, int]

MASK = re.compile(r"\[secret:[0-9a-f]{6}\]")
FLAG = re.compile(r"--[\w-]+|-hft|-(?:password|token|api-?key)")
CODE = re.compile(r"_*(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{2,14})*|[A-Z]{1,14})(?:[._]\w[A-Za-z]{0,24}\d?)*")
_CODE_WORD = re.compile(rf"(?i)[\w.]*{NAME}|str|bytes|int|bool|any|secretstr|key|token|value|(?:self|os)\..*")

_LINKS = [
    r":[-=](?=[^\s}]{1,300}+\}|[\"'])",  # ${NAME:-value}
    r": ?(?:str|Optional\[str\]|str \| None) = (?=[\"'])",
    r"[\"']?\r?\n[ \t]{0,40}value:[ \t]{1,9}|\"?, ?\s{0,40}\"?value\"?: ?",  # Kubernetes' env
    # YAML, on the next line
    r":[ \t]{0,9}(?:[|>]-?)?\r?\n[ \t]{0,40}(?:- +|(?<=[ \t])(?=[^\s:]{1,300}+\r?$))",
    r"[\"']?[ \t]{0,40}\\?\r?\n[ \t]{0,40}(?:- +)?",  # a flag's value on the next line
    r"(?:\\?[\"']\]?)?[ \t]{0,40}(?:=>|[:?]=|[=:])[ \t]{0,40}",
    r"[ \t\0]{1,40}",
    r"[\"'],\s{0,40}(?=[\"'])",
    r">(?=[^<\n]{1,300}+</)",
]
NAME_END = (
    r"(?:key|KEY|Key|token|TOKEN|Token|secret|SECRET|Secret|pass|PASS|Pass|cred|CRED|Cred|-hft"
    r"|auth|AUTH|Auth|pw|PW|Pw|jwt|JWT|_PAT|session|SESSION|Session|sid|COOKIE|_cookie)[\w-]{0,40}+"
)
_NAME_ENDS = re.compile(rf"{NAME_END}(?P<link>{'|'.join(_LINKS)})(?![=>-]|(?<=:)[?+])", re.MULTILINE)
_COMPOUND_NAME = re.compile(r"(?i)(?:api|access|secret)[-_]key$")
_SETS_BY_POSITION = re.compile(
    r"""(?:(?:get|getenv|setdefault|putenv|setenv)\(["']|\b(?:ENV|setenv|set -g?x) +)\Z"""
)
_NAME_BACKWARDS = re.compile(r"[\w-]+")
# Atomic groups, since Python before 3.11.5 matches a possessive repeat of a group wrongly.
_VALUE = re.compile(
    r"""(?!\[secret:)(?>(?:\[\s{0,40}|"?\$\{\w{1,60}:?[-=]|`(?=[^\s`]{1,300}+`)"""
    r"""|(?:(?i:[bfru]{1,2}(?=\\?["'][^\s,)\]]))|[$L@]"""
    r"""|(?:SecretStr)?\(|""(?="\w))(?=\\?["'])|(?:&|!!)\w{1,40}+ )?)"""
    r"""(?:(?P<quote>\\?["'])(?P<quoted>(?>(?:(?!(?P=quote))[^\n]){1,300}))(?=(?P=quote))"""
    r"""|["']?(?P<bare>[^\s"'`\\,;&(){}\[\]\0]{1,2000}+)(?![(\[]))"""
)
_ARGUMENT_ENDS = re.compile(r"[ \t]*(?:$|[\r\n\0\"'\\|>&]|-)")
_LINE_ENDS = re.compile(r"[ \t]*(?:$|[\r\n\0#]|\\n)")
_MASKED = re.compile(rf"""(?:[\[(]\s{{0,40}}(?!secret:))?(?:\\?["'])?{MASK.pattern}""")
_NEXT_IN_LIST = re.compile(
    r"""(?:\\?["'])?(?:(?P<comma>,\s{0,40})"""
    r"""|(?P<dash>\r?\n[ \t]{0,40}- +)|(?P<blank>[ \0]|[ ]?\\\n[ \t]{0,40}))"""
)


def after_names(text: str, known: Container[str]) -> Iterator[Span]:
    done = 0
    for found in _NAME_ENDS.finditer(text):
        at, link = found.start("link"), found["link"]
        name = name_ending_at(text, at)
        in_mask = text.startswith("[secret:", max(0, found.start() - 1))
        if at < done or in_mask or not names_secret(name) or not _gives_a_value(name, found):
            continue
        in_brackets = text.startswith(("[", "("), found.end()) and not MASK.match(text, found.end())
        if masked := _MASKED.match(text, found.end()):
            done = masked.end()
        elif (span := _first_value(name, found, known)) is not None:
            yield span
            done = span[1]
        elif in_brackets and (word := _VALUE.match(text, found.end())):
            done = word.end()
        else:
            continue
        is_list = in_brackets or link.rstrip().endswith("-")
        for span in _further_values(text, done, name, is_list):
            yield span
            done = span[1]


def name_ending_at(text: str, at: int) -> str:
    backwards = _NAME_BACKWARDS.match(text[max(0, at - 60) : at][::-1])
    return backwards[0][::-1] if backwards else ""


def _gives_a_value(name: str, found: re.Match[str]) -> bool:
    link, begins = found["link"], found.start("link") - len(name)
    if _assigns(link) or link == ">" or FLAG.fullmatch(name):
        return True
    # As in `aws configure set aws_secret_access_key VALUE`.
    following = (
        _VALUE.match(found.string, found.end()) if link == " " and _COMPOUND_NAME.search(name) else None
    )
    if following and looks_random(following["bare"] or ""):
        return True
    return bool(_SETS_BY_POSITION.search(found.string[max(0, begins - 20) : begins]))


def _first_value(name: str, found: re.Match[str], known: Container[str]) -> Span | None:
    text, link = found.string, found["link"]
    if link == ">":
        span = found.end(), text.index("</", found.end())
        inner = text[slice(*span)]
        return span if is_secret(name, inner) and not re.search(r"\s", inner) else None
    if not (match := _VALUE.match(text, found.end())):
        return None
    group = "quoted" if match["quoted"] else "bare"
    value = match[group]
    if not is_secret(name, value) or FLAG.fullmatch(value):
        return None
    if "value" in link or link in (":-", ":="):  # no code is written like these
        innocent = bool(CODE.fullmatch(value) and _CODE_WORD.fullmatch(value))
    elif "\n" in link and not match["quoted"]:  # the next line may be about something else
        is_marked = "\\" in link or link.rstrip().endswith("-")
        is_word = bool(CODE.fullmatch(value.rstrip(".:")))
        innocent = (is_word and not is_marked) or not _ARGUMENT_ENDS.match(text, match.end())
    elif not _assigns(link) and not FLAG.fullmatch(name):  # a default, such as "EMPTY"
        innocent = bool(CODE.fullmatch(value))
    else:
        innocent = _is_code(name, link, match)
    return match.span(group) if value in known or not innocent else None


def _further_values(text: str, at: int, name: str, is_list: bool) -> Iterator[Span]:
    """The second key of a list, and those after it."""
    while between := _NEXT_IN_LIST.match(text, at):
        if masked := _MASKED.match(text, between.end()):
            at = masked.end()
            continue
        if not (match := _VALUE.match(text, between.end())):
            return
        group = "quoted" if match["quoted"] else "bare"
        value = match[group]
        if value.startswith("-") or not is_secret(name, value):
            return
        in_brackets = is_list and between["comma"] and match["quoted"] and not FLAG.fullmatch(name)
        # After a variable and a blank comes another key, as `env` prints them, or else a command.
        is_no_command = looks_random(value) or name.upper().endswith(("KEYS", "TOKENS"))
        may_follow = between["comma"] or is_list or FLAG.fullmatch(name) or (name.isupper() and is_no_command)
        is_a_name = text.startswith(":", match.end() + 1) and match["quoted"]
        if not in_brackets and (is_a_name or not may_follow or not could_be_another_key(value)):
            return
        yield match.span(group)
        at = match.end(group)


def could_be_another_key(word: str) -> bool:
    """And not the model, the file or the setting that may follow a key."""
    if word.endswith("="):  # base64, or the next keyword argument
        return looks_random(word.rstrip("=")) and "_" not in word
    if not re.fullmatch(r"\w[\w+-]{5,}", word):
        return (
            looks_random(word) and len(word) >= 32 and word.count("/") < 2 and not re.search(r"[=:].", word)
        )
    return not word.isdigit() and (looks_random(word) or not CODE.fullmatch(word))


def _assigns(link: str) -> bool:
    return "=" in link or ":" in link


def _is_code(name: str, link: str, match: re.Match[str]) -> bool:
    """`password: hunter` is a setting; `api_key=key,` and `pass --api-key to the server` are not."""
    text, value = match.string, match["quoted"] or match["bare"]
    if match["quoted"]:
        if "{" in value and "f" in match[0][:2].lower():
            return True  # a format string, whose fixed pieces are judged one by one
        return value[0] in " ,)" or bool(CODE.fullmatch(value) and _CODE_WORD.fullmatch(value))
    if not CODE.fullmatch(value.rstrip(".:")):
        return False
    if _CODE_WORD.fullmatch(value):
        return True
    if not _assigns(link):
        return not _ARGUMENT_ENDS.match(text, match.end()) or value.endswith((".", ":"))
    begins = match.start() - len(link) - len(name)
    before = text[max(0, begins - 40) : begins].rpartition("\n")[2].lstrip("+-")
    if link == "=":  # a keyword argument has a comma or a bracket beside it
        in_call = before.endswith((", ", "(")) or text.startswith((",", ")"), match.end())
        return in_call and not name.isupper()
    return bool(before.strip() if ":" in link else before) or not _LINE_ENDS.match(text, match.end())
