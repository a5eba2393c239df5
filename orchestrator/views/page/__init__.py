"""A run as one web page. The first screen is plain HTML; scripts draw the rest from `record.py`."""

import base64
import hashlib
import re
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup, escape
from pydantic_core import to_json

from orchestrator.views import sections
from orchestrator.views.headlines import headline
from orchestrator.views.narration import LAB_NOTICE
from orchestrator.views.page import opening
from orchestrator.views.page.record import Record
from orchestrator.views.parts import Cited, Code
from orchestrator.views.playback import Playback
from orchestrator.views.summary import summarize
from orchestrator.views.text import printable
from orchestrator.views.trials import DESIGNS, Trials

FLAG = r"--[\w.-]+"
SCRIPTS = (
    "dom",
    "code",
    "matches",
    "evidence",
    "detail",
    "board",
    "timeline",
    "steps",
    "plots",
    "pictures",
    "against",
    "layers",
    "ceiling",
    "changes",
    "main",
)


def render(playback: Playback) -> bytes:
    state, record = playback.state, Record(playback.state)
    for event in playback.advance():
        record.add(event)
    summary = summarize(state)
    style = _asset("page.css")
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in SCRIPTS)])
    # With no `<` in it, nothing in the data can close its element or open a comment.
    data = to_json(record.data(summary), inf_nan_mode="null").replace(b"<", b"\\u003c")
    before, after = (
        _template()
        .render(
            summary=summary,
            headline=headline(summary),
            sections=sections.sections(summary),
            began=_date(state.started.time),
            damage=[words.replace(f"{playback.folder}/", "") for words in playback.damage()],
            policy=Markup(_policy(style, script)),
            style=Markup(style),
            script=Markup(script),
        )
        .split("<!-- data -->")
    )
    return b"".join([before.encode(), data, after.encode()])


def _policy(style: str, script: str) -> str:
    """Only this very style and script may run, nothing may be fetched, and no string may become markup."""
    style, script = (base64.b64encode(hashlib.sha256(x.encode()).digest()).decode() for x in (style, script))
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _date(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")
    except (ValueError, OverflowError, OSError):
        return "an unknown time"


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _as_text(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(str(value))


def _verbatim(text: str) -> Markup:
    """HTML drops a literal carriage return, and a diff of a CRLF file would no longer apply."""
    return Markup("&#13;\n").join(escape(printable(part)) for part in text.split("\r\n"))


def _linked(text: str | Cited) -> Markup:
    """The events that a sentence cites become links, and no line breaks inside a flag."""
    cited = text if isinstance(text, Cited) else Cited(text, [])
    pieces = re.split(f"(?<!\\S)({FLAG})", printable(cited.words))
    flag, link = Markup('<span class="flag">{}</span>'), Markup(' <a class="cite" href="#step-{0}">#{0}</a>')
    words = [flag.format(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
    return Markup("").join([*words, *map(link.format, cited.events)])


def _launch(code: Code) -> Markup:
    """The very text of a launch, with what changed marked, and what it inherited ready to be folded."""
    classes = dict.fromkeys(code.changed, "changed")
    classes[" ".join(code.inherited)] = "inherited"
    classes |= dict.fromkeys(code.inherited, "inherited")
    special = "|".join([*(re.escape(typed) for typed in classes if typed), FLAG])
    pieces = re.split(f"(?<!\\S)({special})(?!\\S)", code.text)
    span = Markup('<span class="{}">{}</span>')
    return Markup("").join(
        span.format(classes.get(piece, "flag"), _verbatim(piece)) if at % 2 else _verbatim(piece)
        for at, piece in enumerate(pieces)
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_as_text, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"verbatim": _verbatim, "linked": _linked, "launch": _launch}
    environment.tests |= {"code": lambda x: isinstance(x, Code), "trials": lambda x: isinstance(x, Trials)}
    environment.tests |= {"cited": lambda x: isinstance(x, Cited)}
    environment.globals |= {"opening": opening, "words": sections, "designs": DESIGNS, "lab": LAB_NOTICE}
    return environment.from_string(_asset("page.html"))
