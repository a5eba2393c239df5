"""Finds the strings in an expression that is given to a secret's name, however the language quotes them."""

import re
from collections.abc import Iterator

from orchestrator.transcript.secret_names import CODE, MASK, NAME_END, Span, name_ending_at
from orchestrator_tools.shell.secrecy import is_secret, looks_random, looks_typed, names_secret

LONGEST_EXPRESSION = 600
MOST_STRINGS = 12

_TYPE = r"(?: ?: ?[\w.&|\[\], ]{1,60}?| [a-z]{3,8})(?= ?=)"
_GIVEN = re.compile(
    rf"""{NAME_END}(?P<link>(?:["']\]?)?(?:{_TYPE})?[ \t]{{0,40}}(?:[-+:?=!|]{{0,2}}=>?|<-|:(?=[ "']))"""
    r"""|[{(](?=\w{0,2}["'])| +(?=\w{0,2}"))"""
)
_PART = re.compile(
    r'''(?<![\w#])(?:[A-Za-z]{1,2}|u8|String\.raw|[@$]{1,2})?(?:"""(?P<a>.*?)"""|\'\'\'(?P<b>.*?)\'\'\''''
    r"""|(?<=R)"\w{0,9}\((?P<c>[^\n]*?)\)\w{0,9}"|#+"(?P<d>[^\n]*?)"#"""
    r"""|"(?P<e>(?:[^"\\\n]|\\[^\n])*)"|'(?P<f>(?:[^'\\\n]|\\[^\n]|'')*)'|`(?P<g>[^`\s]*)`)"""
    r"""|[“«\u2018](?P<h>[^”»\u2019\n]*)[”»\u2019]|(?<!\w)(?:%[qQ]?|qq?)[({\[](?P<i>[^)}\]\n]*)[)}\]]"""
    r"""|\[=*\[(?P<j>[^\]\s,]*)\]=*\]|\\\r?\n|[(\[{}\]),;\n\0"'#]""",
    re.DOTALL,
)
_FIELD_OR_MASK = re.compile(rf"\$?\{{[^{{}}]*\}}|{MASK.pattern}|\n")
_ONLY_JOINS = re.compile(r"[\s(+.\\]*")
_NAMES_SOMETHING = re.compile(
    r"[A-Z][A-Z\d]*(?:_[A-Z\d]+)+|[A-Z]?[a-z]*\d*(?:[_.-][A-Z]?[a-z]*\d{0,5})+|.*/.*\.\w+|[/~.].*"
)
_NAMES_A_METHOD = re.compile(r"""\w\(["'][a-z]+\d+$""")  # as in decode("latin1")
# In a file of variables, a value runs to the end of its line.
_WHOLE_LINE = re.compile(r"(?m)^(?:export )?([A-Z][A-Z\d_]{0,60})\+?=((?>(?:[^\s\\\"'`$]|\\ ){1,300}))\r?$")
_ENDS_A_WORD = re.compile(r"[;&(){}\[\]]|\\ ")


def in_expressions(text: str) -> Iterator[Span]:
    done = 0
    for given in _GIVEN.finditer(text):
        at, link = given.start("link"), given["link"]
        name = name_ending_at(text, at)
        if at < done or not names_secret(name) or not _sets_it(text, at - len(name), link):
            continue
        begins = given.end() - 1 if link in ("(", "{") else given.end()
        for start, end, is_the_value in _strings(text, begins):
            done = end
            if not is_the_value and _NAMES_A_METHOD.search(text, max(0, start - 3), end):
                continue
            for piece in _fixed_pieces(text, start, end):
                if _is_a_secret(name, text[slice(*piece)], is_the_value):
                    yield piece
    for line in _WHOLE_LINE.finditer(text):
        is_odd = _ENDS_A_WORD.search(line[2]) or "+=" in line[0][: len(line[1]) + 9]
        if is_odd and is_secret(line[1], line[2]) and looks_typed(_ENDS_A_WORD.split(line[2])[-1]):
            yield line.span(2)


def _sets_it(text: str, name_begins: int, link: str) -> bool:
    before = text[max(0, name_begins - 20) : name_begins]
    if not link.strip():
        return before.endswith("#define ")
    return link not in ("(", "{") or before.lower().endswith("string ")  # C++, and not a call


def _strings(text: str, at: int) -> Iterator[tuple[int, int, bool]]:
    """Each string up to the expression's end, and whether it is the value itself and not an argument."""
    depth, count, is_the_value = 0, 0, True
    for part in _PART.finditer(text, at, at + LONGEST_EXPRESSION):
        is_the_value = is_the_value and bool(_ONLY_JOINS.fullmatch(text, at, part.start()))
        at = part.end()
        if part.lastgroup:
            count += 1
            yield (*part.span(part.lastgroup), is_the_value)
        elif part[0] in ("(", "[", "{"):
            depth += 1
        elif part[0] in (")", "]", "}"):
            depth -= 1
        elif part[0] == "," and depth > 0:
            is_the_value = False
        elif part[0] in ('"', "'", "\0") or (depth == 0 and not part[0].startswith("\\")):
            return
        if depth < 0 or count == MOST_STRINGS:
            return


def _fixed_pieces(text: str, start: int, end: int) -> Iterator[Span]:
    """Around the fields of a format string, and line by line."""
    for gap in [*_FIELD_OR_MASK.finditer(text, start, end), None]:
        piece = text[start : gap.start() if gap else end]
        if piece.strip():
            begins = start + len(piece) - len(piece.lstrip())
            yield begins, begins + len(piece.strip())
        start = gap.end() if gap else end


def _is_a_secret(name: str, piece: str, is_the_value: bool) -> bool:
    if " " in piece or (CODE.fullmatch(piece.strip("-_:./")) and not looks_random(piece)):
        return False
    if is_the_value and len(piece) >= 4 and is_secret(name, piece):
        return True
    if _NAMES_SOMETHING.fullmatch(piece):  # a variable, a setting or a file that holds the secret
        return False
    takes_a_password = is_secret(name, "word") or name.lower().endswith("auth")
    return (looks_random(piece) and is_secret(name, piece)) or (takes_a_password and looks_typed(piece))
