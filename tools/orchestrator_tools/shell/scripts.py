"""sed and awk take programs of their own, which can write files and run commands."""

import re

from orchestrator_tools.shell.words import NotReadOnlyError


def _sed_pattern(delimiter: str) -> str:
    # Seds disagree on whether a delimiter inside brackets ends the pattern, so none may be there.
    bracket = rf"\[\^?+\]?+(?>(?:\[:[a-z]+:\]|\\[\w.]|[^][\\\n{delimiter}])*)\]"
    # Atomic groups, since Python before 3.11.5 matches a possessive repeat of a group wrongly.
    return rf"(?>(?:[^[\\\n{delimiter}]|\\[^\nc]|{bracket})*)"


_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|\+\d+|/{_sed_pattern('/')}/I?)"
_SUBSTITUTE = "|".join(
    rf"s[{d}]{_sed_pattern(d)}[{d}](?>(?:[^\\\n{d}]|\\.)*)[{d}][gpiI\d]*+" for d in "/|#,@!%"
)
_SED_SCRIPT = re.compile(
    rf"(?>(?:[\s;}}]|(?:{_ADDRESS}(?:, *{_ADDRESS})?)? *+!? *+"
    rf"(?:\{{|(?:[pPdDqQnNgGhHxl=]|{_SUBSTITUTE}) *(?=[;}}\n]|\Z)))*)"
)

_AWK_ESCAPE_HATCH = re.compile(r"system|getline|ARGV|SYMTAB|extension|@|\\\n")
_AWK_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')


def check_sed_script(script: str) -> None:
    match = _SED_SCRIPT.match(script)
    if rest := script[match.end() if match else 0 :]:
        raise NotReadOnlyError(f"the sed command `{rest[:40]}` is not known to be read-only")


def check_awk_program(program: str) -> None:
    if found := _AWK_ESCAPE_HATCH.search(program):
        raise NotReadOnlyError(f"`{found[0]}` in an awk program can run commands or open files")
    code = _AWK_STRING.sub('""', program)
    # A quote inside a pattern or a comment starts no string. With those about, nothing counts as one.
    if re.search(r'[/#].*"', code, re.DOTALL):
        code = program
    after_print = code.partition("print")[2].replace("||", "")
    if found := re.search(r"[>|]", after_print):
        raise NotReadOnlyError(f"`{found[0]}` after awk's print may write to a file or a command")
