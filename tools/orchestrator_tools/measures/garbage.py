"""Replies that no working model writes, whatever its language, its orders or how little it knows."""

import string
import unicodedata

from orchestrator_tools.engines.reply import Reply

LOOP_CHARACTERS, LONGEST_LOOP = 40, 12  # a weak model repeats sentences, and a broken one tokens
MOST_SCRIPTS = 2
_WRITTEN_TOGETHER = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK", "HANGUL": "CJK"}


def is_garbage(reply: Reply) -> bool:
    if reply.finish_reason == "content_filter" or reply.tool_calls:
        return False
    text = reply.text.strip() or reply.reasoning
    has_no_word = not text.strip(string.punctuation + string.whitespace)
    return has_no_word or _is_not_text(text) or _ends_in_a_loop(text) or _scripts(text) > MOST_SCRIPTS


def _is_not_text(text: str) -> bool:
    """The limit on a reply may cut its last character in two."""
    is_control = (unicodedata.category(each) == "Cc" and not each.isspace() for each in text)
    return "\ufffd" in text.rstrip("\ufffd") or any(is_control) or not text.strip("\ufffd")


def _ends_in_a_loop(text: str) -> bool:
    end = text[-LOOP_CHARACTERS:]
    if len(end) < LOOP_CHARACTERS:
        return False
    return any(end[period:] == end[:-period] for period in range(1, LONGEST_LOOP + 1))


def _scripts(text: str) -> int:
    letters = (each for each in text if unicodedata.category(each) in ("Lu", "Ll", "Lo"))
    names = {unicodedata.name(letter, "LATIN").split()[0] for letter in letters}
    return len({_WRITTEN_TOGETHER.get(name, name) for name in names})
