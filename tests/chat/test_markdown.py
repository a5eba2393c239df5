from rich.console import Console

from orchestrator.chat import markdown


def test_a_block_is_given_out_only_once_nothing_can_change_it():
    blocks = [
        "# Plan\n\n",
        "One\ntwo.\n\n",
        "```py\na = 1\n\nb = 2\n```\n\n",
        "1. x\n\n2. y\n\n",
        "Done.\n\n",
    ]
    given, pending = [], ""
    for character in "".join(blocks):
        pending += character
        if finished := markdown.finished_blocks(pending):
            given.append(finished)
            pending = pending[len(finished) :]
    assert given == blocks


def test_links_html_and_control_characters_are_shown_and_not_obeyed():
    console = Console(force_terminal=True, width=200)
    text = "[safe](http://x.test) <http://y.test> ![i](z) <b>raw</b> &#x202e; \x1b]0;title\x07 [red]x[/red]"
    with console.capture() as captured:
        console.print(markdown.rendered(text, console))
    assert captured.get().strip() == text.replace("\x1b", "\\x1b").replace("\x07", "\\x07")


def test_a_block_has_no_padding_around_it():
    blocks = ["# Plan", "- one\n- two", "```\nls -l\n```"]
    shown = [markdown.rendered(block, Console(width=80)).plain for block in blocks]
    assert shown == ["Plan", " • one\n • two", " ls -l"]
