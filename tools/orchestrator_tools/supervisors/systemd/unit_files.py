"""The text of unit files, drop-ins and environment files."""

import re
from dataclasses import dataclass

from orchestrator_tools.shell.structure import Word, filled_in
from orchestrator_tools.supervisors.definition.words import file_diff, rewritten

_EXEC_START = re.compile(r"(?m)^[ \t]*ExecStart[ \t]*=[ \t]*((?:\\\r?\n(?:[ \t]*[#;].*\n)*|.)*)")
_TOKEN = re.compile(
    r"""\\\r?\n(?:[ \t]*[#;].*\n)*|((?:[^\s'"\\]|\\[^\r\n]|(["'])(?:\\[\s\S]|(?!\2)[^\\])*\2)+)"""
)
_QUOTED = re.compile(r"""(["'])((?:\\[\s\S]|(?!\1)[^\\])*)\1|((?:\\.|[^'"\\])+)""")
_ESCAPES = {"n": "\n", "t": "\t", "s": " ", "\n": " "}
_VARIABLE_LINE = re.compile(r"""(?m)^[ \t]*(\w+)[ \t]*=[ \t]*("(?:\\[\s\S]|[^"\\])*"|'[^']*'|(?:\\\n|.)*)""")
PREFIXES = "-@:+!"


@dataclass(frozen=True)
class ExecStart:
    """The command in force among some files, with its specifiers and variables as they are written."""

    path: str
    text: str  # of the whole file
    words: list[Word]

    @classmethod
    def among(cls, files: dict[str, str]) -> "ExecStart | None":
        found = None
        for path, text in files.items():
            for line in _EXEC_START.finditer(text):
                words = _words(text, *line.span(1))
                found = cls(path, text, words) if words else None
        return found

    @property
    def command(self) -> list[str]:
        return [word.text for word in self.words]

    def diff(self, command: list[str], variables: dict[str, str | None]) -> str:
        text = rewritten(self.text, self.words, command, quoted)
        end = self.words[-1].end + len(text) - len(self.text)
        lines = [
            f"\nUnsetEnvironment={name}"
            if value is None
            else f"\nEnvironment={quoted(name + '=' + value.replace('%', '%%'))}"
            for name, value in variables.items()
        ]
        return file_diff(self.path, self.text, text[:end] + "".join(lines) + text[end:])


def _words(text: str, start: int, end: int) -> list[Word]:
    tokens = (token for token in _TOKEN.finditer(text, start, end) if token[1])
    return [Word(_unquoted(token[1]), *token.span()) for token in tokens]


def split(line: str) -> list[str]:
    return [word.text for word in _words(line, 0, len(line))]


def _unquoted(source: str) -> str:
    plain = "".join(inside + bare for _, inside, bare in _QUOTED.findall(source))
    return re.sub(r"\\(x[0-9a-fA-F]{2}|[\s\S])", lambda found: _character(found[1]), plain)


def _character(escape: str) -> str:
    if len(escape) == 3:
        return chr(int(escape[1:], 16))
    return _ESCAPES.get(escape, escape if escape in "\\\"';" else f"\\{escape}")


def quoted(word: str) -> str:
    if re.fullmatch(r"""[^\s'"\\;]+""", word):
        return word
    if word == ";":
        return r"\;"
    return (
        '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\x0d") + '"'
    )


def escaped(word: str) -> str:
    """So that systemd reads neither a specifier nor a variable in it."""
    return word.replace("%", "%%").replace("$", "$$")


def with_variables(words: list[str], env: dict[str, str]) -> list[str]:
    """As systemd fills them in: `$NAME` alone becomes several words, and `${NAME}` stays within its own."""
    result = []
    for word in words:
        if re.fullmatch(r"\$\w+", word):
            result += split(env.get(word[1:], ""))
        else:
            result.append(re.sub(r"\$\$|\$\{\w+\}", lambda found: _value(found[0], env), word))
    return result


def _value(reference: str, env: dict[str, str]) -> str:
    return "$" if reference == "$$" else filled_in(reference, env)


def variables_in(text: str) -> dict[str, str]:
    found = {}
    for name, value in _VARIABLE_LINE.findall(text):
        value = value.strip()
        if value.startswith('"'):
            value = re.sub(r'\\\n|\\(["\\$`])', r"\1", value[1:-1])
        elif value.startswith("'"):
            value = value[1:-1]
        else:
            value = value.replace("\\\n", "")
        found[name] = value
    return found


def variables_text(variables: dict[str, str]) -> str:
    safe = {name: re.sub(r'(["\\$`])', r"\\\1", value) for name, value in variables.items()}
    return "".join(f'{name}="{value}"\n' for name, value in safe.items())
