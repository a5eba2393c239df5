"""Finds the password in a command's login, such as `-a me:PASSWORD` or `-u me -p PASSWORD`, for any program.

Images, hosts and models are also written `a:b`. After an option that is for a login, any second half counts.
After any other option, it must look like a password.
"""

import re
from collections.abc import Iterator

from orchestrator.transcript.secret_names import Span
from orchestrator_tools.shell.secrecy import is_secret, looks_typed

_OPTION = r"(?<![^\s\0\"'\[])(?P<option>--?[A-Za-z][\w.-]{0,40}+)"
_GAP = r"""(?:=|["']?,?[ \t\0]{0,9}(?:\\?\r?\n[ \t]{0,40}(?:- )?)?)"""
_PASSWORD = r"""(?P<password>(?<=["'])[^"'\n\0]{1,200}+|[^\s"'\0]{1,200}+)"""
_PAIR = re.compile(
    rf"""{_OPTION}{_GAP}(?P<quote>\\?["'])?(?P<user>[\w$][\w.@+$\\{{}}-]{{0,99}}+)(?P<between>[:,%])"""
    r"""(?P<password>(?(quote)[^"'\n\0]{1,200}+|[^\s"'\0]{1,200}+))"""
)
_APART = re.compile(rf"""(?<![^\s\0"'])-[pPw]{_GAP}["']?{_PASSWORD}""")
_NAMES_A_USER = re.compile(r"""[\s\0"'](?:-[uUD]|--user(?:name)?|--login)[\s\0"'=]""")
_FOR_A_LOGIN = re.compile(r"-[aAuU]|-pass(?:in|out)?|--?[\w.-]*(?:auth|user|cred|login|basic|account)[\w-]*")
_FOR_SOMETHING_ELSE = re.compile(
    r"-(?:[tvmLRo]|hf\w*)|--[\w-]*(?:model|image|tag|from|dev|addr|host|gres|gpu|volume|mount|net|format|lora"
    r"|factory|app|name|label|filter|sort|repo|class|cls|plugin|parser|processor|config|rpc|url)[\w-]*"
)
# To these, `a:b` is an owner and a group, a host and a file, an image, a branch, a model or a module.
_OTHER_PROGRAMS = re.compile(
    r"\b(?:(?:docker|podman|nerdctl)(?! login)|kubectl|chown|install|rsync|s?cp|mkdir|grep|git|[lp]s"
    r"|sbatch|srun|ollama|llama-server|uvicorn|gunicorn|pytest)\b"
)
_NO_PASSWORD = re.compile(
    r"\d{1,5}(?:[:/,].*)?|[/~].*|\.{0,2}/.*|[\d.:]+Z?|:.*|[\w.-]+(?:/[\w.-]+)*\.[a-z]{2,5}|\$.*"
    r"|latest|[\d.]+[bBmM](?:-.*)?"
)
_A_HOST = re.compile(r"localhost|[\w-]+(?:\.[\w-]+)+|[a-z-]+\d+")
_A_VERSION_OR_NAME = re.compile(
    r"[\da-f]{7,}|(?:v?\d|I?Q\d|B?F\d|UD-)[a-z\d]*(?:[._:-][\w.:-]*)?|.*[/=].*/.*"
)
_SEVERAL_WORDS = re.compile(r"[a-z\d]+(?:[_.:/,-][a-z\d]+)+")
_INSIDE_A_CONTAINER = re.compile(r"\bexec(?:[ \0]-\S+)*[ \0]\w\S*[ \0](?=\w|--[ \0])")
_COMMAND_BEGINS = re.compile(r"(?<!\\)\n|[|;]|&&")


def in_logins(text: str) -> Iterator[Span]:
    if "-" not in text:
        return
    for pair in _PAIR.finditer(text):
        if _is_a_login(pair):
            yield pair.start("password"), pair.start("password") + len(pair["password"].rstrip("\\"))
    for option in _APART.finditer(text):
        password = option["password"]
        if looks_typed(password) and not password.startswith("-") and not _NO_PASSWORD.fullmatch(password):
            command = _command_around(option)
            if _NAMES_A_USER.search(command) and (_is_mixed(password) or not _OTHER_PROGRAMS.search(command)):
                yield option.span("password")


def _is_a_login(pair: re.Match[str]) -> bool:
    option, password = pair["option"], pair["password"].rstrip("\\")
    if not is_secret("password", password) or pair["user"].isdigit():
        return False
    is_for_a_login = bool(_FOR_A_LOGIN.fullmatch(option))
    if is_for_a_login and pair["between"] == ":" and not (_is_an_address(pair) or _is_another_programs(pair)):
        return not password.startswith(("$", "//"))
    if _NO_PASSWORD.fullmatch(password) and not (password.isdigit() and len(password) > 5):
        return False
    if pair["between"] != ":":
        return is_for_a_login and option.lower() in ("-u", "--user") and _is_mixed(password)
    if _is_another_programs(pair):
        return _is_mixed(password) and not _A_VERSION_OR_NAME.fullmatch(password) and password.isalnum()
    if is_for_a_login:
        return True
    if _FOR_SOMETHING_ELSE.fullmatch(option) or " " in password or _A_VERSION_OR_NAME.fullmatch(password):
        return False
    return looks_typed(password) and not _SEVERAL_WORDS.fullmatch(password)


def _is_another_programs(pair: re.Match[str]) -> bool:
    return not re.search("auth|cred", pair["option"]) and bool(_OTHER_PROGRAMS.search(_command_around(pair)))


def _is_an_address(pair: re.Match[str]) -> bool:
    return bool(_A_HOST.fullmatch(pair["user"]) and _NO_PASSWORD.fullmatch(pair["password"]))


def _is_mixed(password: str) -> bool:
    return looks_typed(password) and not password.islower() and "," not in password


def _command_around(found: re.Match[str]) -> str:
    before = found.string[max(0, found.start() - 600) : found.start()]
    after = found.string[found.end() : found.end() + 300]
    before = _INSIDE_A_CONTAINER.split(_COMMAND_BEGINS.split(before)[-1])[-1]
    return f"{before} {_COMMAND_BEGINS.split(after)[0]}"
