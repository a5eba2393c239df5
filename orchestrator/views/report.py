"""The closing report, as Markdown or in the terminal. `sections.py` has its words."""

import re
from pathlib import Path

from rich.console import Console
from rich.text import Text

from orchestrator.transcript.events import WELL
from orchestrator.views import screen
from orchestrator.views.headlines import headline as headline
from orchestrator.views.parts import Cited, Code, Part, Section
from orchestrator.views.sections import sections
from orchestrator.views.summary import Summary
from orchestrator.views.text import count, diff_text, plain, printable
from orchestrator.views.trials import Trials

MOST_DIFF_LINES = 40


def _simple_parts(section: Section) -> list[str | list[str] | Code]:
    return [simple for part in section.parts if (simple := _simplified(part))]


def _simplified(part: Part) -> str | list[str] | Code:
    if isinstance(part, Trials):
        return Code(part.as_text, "text", part.title)
    if isinstance(part, list):
        return [str(item) for item in part]
    return str(part) if isinstance(part, Cited) else part


def markdown(summary: Summary) -> str:
    blocks = []
    for at, section in enumerate(sections(summary)):
        blocks.append(f"{'##' if at else '#'} {_escaped(section.title)}")
        if at == 0:
            blocks.append(_escaped(f"Run {summary.run} on {summary.where}."))
        for part in _simple_parts(section):
            if isinstance(part, Code):
                blocks += [_escaped(f"{part.title}:"), _fenced(part)] if part.title else [_fenced(part)]
            elif isinstance(part, str):
                blocks.append(_escaped(part))
            else:
                blocks.append("\n".join(f"- {_escaped(item)}" for item in part))
    return "\n\n".join(blocks) + "\n"


def _fenced(code: Code) -> str:
    """Only the last line end goes: a diff may end in a blank line of context, which is one space."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code.text))])
    text = printable(code.text).removesuffix("\n")
    return f"{fence}{code.language}\n{text}\n{fence}"


def _escaped(text: str) -> str:
    special = r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])|^[#+-]"
    return re.sub(special, r"\\\g<0>", printable(" ".join(text.split("\n"))))


def show(console: Console, summary: Summary) -> None:
    _draw(console, summary, sections(summary))


def show_the_end(console: Console, summary: Summary, folder: Path) -> None:
    _draw(console, summary, screen.sections(summary))
    console.print()
    if rest := screen.left_out(summary):
        _paragraph(console, "", rest)
    console.print(plain(f"Report and transcript: {folder}"), soft_wrap=True)


def _draw(console: Console, summary: Summary, listed: list[Section]) -> None:
    opening_style = "bold green" if summary.outcome in WELL else "bold yellow"
    for at, section in enumerate(listed):
        console.print()
        console.print(plain(section.title, "bold" if at else opening_style), soft_wrap=True)
        for part in _simple_parts(section):
            if isinstance(part, Code):
                if part.title:
                    _paragraph(console, "  ", f"{part.title}:")
                console.print(_code(part), soft_wrap=True)
            else:
                for text in [part] if isinstance(part, str) else part:
                    _paragraph(console, "  " if isinstance(part, str) else "  - ", text)


def _code(code: Code) -> Text:
    lines = code.text.removesuffix("\n").split("\n")
    if code.language == "diff" and len(lines) > MOST_DIFF_LINES:
        if code.to_paste:  # a part of it would be worse than none
            return plain(f"    Its {len(lines)} lines are in report.md, to paste from there.", "dim")
        lines[MOST_DIFF_LINES:] = [f"… {count(len(lines) - MOST_DIFF_LINES, 'more line')} in report.md"]
    text = diff_text("\n".join(lines)) if code.language == "diff" else plain("\n".join(lines), "cyan")
    text.highlight_words(code.inherited, "dim")
    text.highlight_words(code.changed, "bold")
    if code.to_paste and len(lines) > 1:
        return text
    return Text("    ") + Text("\n    ").join(text.split("\n", allow_blank=True))


def _paragraph(console: Console, lead: str, text: str) -> None:
    lines = (
        plain(text).wrap(console, max(20, console.width - len(lead)))
        if console.is_terminal
        else [plain(text)]
    )
    console.print(plain(lead) + plain("\n" + " " * len(lead)).join(lines), soft_wrap=True)
