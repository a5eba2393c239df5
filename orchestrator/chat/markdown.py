"""A model's words as Markdown, a block at a time. Links, images and HTML are shown as they were written."""

from itertools import dropwhile

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.text import Text

from orchestrator.views.text import printable

_LIVE = ["link", "image", "autolink", "reference", "html_block", "html_inline", "entity"]
_PARSER = MarkdownIt().enable(["strikethrough", "table"]).disable(_LIVE)


def rendered(text: str, console: Console) -> Text:
    """With no padding or blank lines around it, since each block is printed alone."""
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _PARSER.parse(printable(text))
    for token in markdown.parsed:
        token.tag = "h2" if token.tag == "h1" else token.tag  # rich would centre it
    rows = console.render_lines(markdown, pad=False)
    lines = [Text.assemble(*((piece.text, piece.style or "") for piece in row)) for row in rows]
    for line in lines:
        line.rstrip()
    whole = Text("\n").join(dropwhile(lambda line: not line, lines))
    whole.rstrip()
    return whole


def finished_blocks(text: str) -> str:
    """The beginning of a growing text that nothing to come can change."""
    lines = text.split("\n")[:-1]
    tokens = _PARSER.parse(printable("\n".join(lines)))
    blocks = [token for token in tokens if token.level == 0 and token.map]
    if not blocks:
        return ""
    last = blocks[-1]
    closed = last.type in ("paragraph_open", "heading_open", "table_open") and not lines[-1].strip()
    assert last.map is not None
    return "".join(f"{line}\n" for line in (lines if closed else lines[: last.map[0]]))
