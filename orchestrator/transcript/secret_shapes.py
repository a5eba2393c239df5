"""Finds secrets by their own shape, or by that of the URL, header, file or command around them."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from orchestrator.transcript.secret_names import CODE, Span
from orchestrator_tools.shell.secrecy import NAME, is_secret, looks_random, looks_typed


def _is_no_word(value: str) -> bool:
    return is_secret("password", value) and not CODE.fullmatch(value)


def _is_no_placeholder(value: str) -> bool:
    return is_secret("password", value)


def _is_no_port(value: str) -> bool:
    return _is_no_placeholder(value) and not value.isdigit()


def _is_generated(value: str) -> bool:
    """Digests and ids are in one case, and names have few changes of case."""
    if re.search(r"[\da-f]{8}-[\da-f]{4}-", value):  # as a GPU's id
        return False
    changes = len(re.findall(r"[a-z][A-Z]|[A-Z][a-z](?![a-z]{2})|[A-Za-z]\d[A-Za-z]", value))
    return looks_random(value) and value not in (value.lower(), value.upper()) and changes * 6 > len(value)


@dataclass(frozen=True)
class Shape:
    cues: str  # the text in lower case must hold one of these, which is far quicker to test
    pattern: str  # its first group is the secret
    accepts: Callable[[str], bool] = _is_no_word


_WORD = r"""["']?([^\s"'\0]{1,200}+)"""
_SAME_COMMAND = r"(?:(?!curl )[^\n|;]|(?<=\\)\n){0,300}?[\s\0]"
_QUERY_NAMES = r"(?:x-(?:amz|goog)-[a-z-]{0,20})?(?:sig|signature|token|credential)|key|code|auth|jwt|hmac"
_ISSUED = {  # a vendor's prefix, and what follows it
    "hf_ api_org_": r"(?:hf|api_org)_[A-Za-z0-9]{30,}",
    "sk-": r"sk-[\w-]{16,}",
    "ghp_ gho_ ghs_ ghu_ ghr_ github_pat_": r"(?:gh[posur]|github_pat)_\w{30,}",
    "akia asia": r"A[KS]IA[A-Z0-9]{16}\b",
    "glpat- glrt- nvapi- xai- pypi- dckr_pat_": r"(?:glpat-|glrt-|nvapi-|xai-|pypi-Ag|dckr_pat_)[\w-]{20,}",
    "xox xapp-": r"(?:xox[abeprs]|xapp)-[\w-]{16,}",
    "aiza ya29. hvs.": r"(?:AIza|ya29\.|hvs\.)[\w-]{24,}",
    "k_live_ k_test_ gsk_ npm_ r8_ rpa_": r"(?:[sr]k_(?:live|test)|gsk|npm|r8|rpa)_[A-Za-z0-9]{24,}",
    "eyj": r"eyJ[\w-]{8,}+\.[\w-]{8,}+(?>(?:\.[\w-]*+)*)",  # a JSON web token
    "ls0tls1crudjti": r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{20,}=*",  # a PEM file in base64, as in a kubeconfig
}
SHAPES = [
    *(Shape(cues, rf"(?<![\w-])({pattern})") for cues, pattern in _ISSUED.items()),
    Shape("bearer", r"(?i)\bbearer +([\w.~+/=-]{8,})"),
    Shape(
        "authorization", r"(?i)authorization\W{1,6}(?:basic|token|api-?key|key|negotiate) +([\w.~+/=-]{8,})"
    ),
    Shape("authorization", r"(?i)authorization[\"']?: *[\"']?([\w.~+/=-]{12,})", looks_random),
    Shape("@", r"""://[^\s/:@"']{0,100}(?<!\[secret):([^\s/"']{1,200})@(?=[\w\[{$])""", _is_no_placeholder),
    Shape("@", r"""(?<=[ps]://)([\w.~%+=-]{12,300}+)(?=(?::[^\s/@]{0,40})?@(?!sha\d))""", looks_random),
    Shape("? & \\u0026 ;sig=", rf"(?i)(?:[?&;]|\\u0026)(?:{_QUERY_NAMES})=([\w%+/=.~-]{{6,}})"),
    Shape("hooks.slack.com /webhooks/", r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{20,})"),
    Shape(  # .netrc
        "machine default",
        rf"\b(?:machine\s+\S{{1,200}}+\s+(?:login\s+\S+\s+)?|default\s+login\s+\S{{1,200}}+\s+)password\s+{_WORD}",
        _is_no_placeholder,
    ),
    Shape("password requirepass", r"(?m)^[ \t]{0,40}(?:password|requirepass)[ \t]+([^\s=:]\S{3,200}+)\r?$"),
    Shape(
        ":5432: :*:", r"(?m)^[\w.*-]{1,200}+:(?:5432|\*):[\w*-]+:[\w*-]+:(\S+)", _is_no_placeholder
    ),  # .pgpass
    Shape("\ttrue\t \tfalse\t", r"\t(?:TRUE|FALSE)\t\d+\t[^\t\n]+\t(\S{8,})"),  # a cookie jar
    Shape(
        "curl",
        rf"\bcurl\b{_SAME_COMMAND}(?:-[a-zA-Z]{{0,4}}[uU]|--(?:proxy-)?user)"
        rf"""[ =\0]?["']?[\w.@$-]{{0,99}}+:{_WORD}""",
        _is_no_placeholder,
    ),
    Shape("curl", rf"""\bcurl\b{_SAME_COMMAND}(?:-u|--user) ["']?([\w-]{{12,200}}+):""", looks_random),
    Shape(
        "login sshpass",
        rf"\b(?:(?:docker|podman|registry) login|sshpass){_SAME_COMMAND}-p ?{_WORD}",
        _is_no_port,
    ),
    Shape("mysql redis-cli", rf"\b(?:mysql\w{{0,5}}{_SAME_COMMAND}-p|redis-cli{_SAME_COMMAND}-a ){_WORD}"),
    Shape("api key", r"(?i)\bapi key(?: is)?[:=]? +[\"']?([\w+/=-]{12,})", looks_random),
    Shape("value:", r"""- value: ["']?([^\s"']{1,2000}+)["']?\s+name: \w*(?:TOKEN|KEY|PASSWORD|SECRET)\b"""),
    Shape(  # a default in Python
        "default= environ getenv",
        r"""(?i)(?:token|key|password|secret)["'](?:\) or |,[^\n()]{0,80}? default=)["']([^\s"']{12,300}+)""",
        looks_random,
    ),
    Shape("auth(", r"""Auth\(["'][^"'\n]{0,99}+["'], ?["']([^\s"']{1,200}+)"""),
    Shape("%3d %20", r"(?i)(?:(?:api_?key|token|password)%3D|(?:basic|bearer)%20)([\w.~+/=-]{8,})"),
    Shape("--password-stdin", rf"\becho (?:-n )?{_WORD}[\"']? ?\|[^\n|]{{0,200}}--password-stdin"),
    Shape(
        "htpasswd", rf"\bhtpasswd(?: -\w+)*? -\w*b\w*(?: [^\s|;&>]+){{1,5}} {_WORD}(?<![|;&>])", looks_typed
    ),
    Shape("chpasswd", r"""\w:([^\s"']{1,200}+)["']? ?\| ?(?:sudo )?chpasswd""", _is_no_placeholder),
    # With no name that says so: a file that holds one key, or a variable whose whole value is one.
    Shape("\n", r"\A([\w+/=-]{20,200}+)\r?\n\Z", _is_generated),
    Shape("=", r"""(?<![\w-])[A-Z][A-Z\d_]{1,60}+=["']?([\w+=-]{24,200}+)(?![^\s"'\0])""", _is_generated),
    Shape(  # near a name, in whatever syntax
        "key secret passw token",
        rf"(?i:{NAME})[^\n]{{0,60}}?(?:\n[ \t]{{0,40}})?(?<![\w+/=.-])([\w+=-]{{20,200}}+)(?![/.(])",
        _is_generated,
    ),
    Shape("sqlplus", r"\bsqlplus(?: -\w+)* \w+/([^\s@]{1,200}+)", _is_no_placeholder),
    Shape("wandb", rf"\bwandb login (?:--\w+ )?{_WORD}", looks_random),
]
_COMPILED = [(shape.cues.split(" "), re.compile(shape.pattern), shape.accepts) for shape in SHAPES]

_COOKIES = re.compile(
    r"""(?i)(?:\bcookie["']?: *|--cookie[ =]|\s-b (?=["']?[\w.-]{1,80}=))["']?([^\r\n"']{1,8000})"""
)
_COOKIE = re.compile(r"(?i)(?:^|; ?)(?!path=|domain=|expires=|max-age=|samesite=)[\w.-]+=([^\s;]{6,})")
_KUBERNETES_SECRET = re.compile(r"""\bkind"?: "?Secret\b""")
_ITS_DATA = re.compile(r"""(?m)^(?P<indent>[ -]*)"?(?:data|stringData)"?:.*\n(?:(?P=indent) .*\n?)+""")
_ITS_VALUE = re.compile(r"""(?m)^ +"?[\w.-]+"?: "?([^\s"]{4,})""")


def by_shape(text: str, known: Container[str]) -> Iterator[Span]:
    """In no order, and they may overlap."""
    lower = text.lower()
    for cues, pattern, accepts in _COMPILED:
        if any(cue in lower for cue in cues):
            yield from (
                found.span(1) for found in pattern.finditer(text) if found[1] in known or accepts(found[1])
            )
    for data in _ITS_DATA.finditer(text) if "secret" in lower and _KUBERNETES_SECRET.search(text) else ():
        values = _ITS_VALUE.finditer(text, text.index("\n", data.start()), data.end())
        yield from (value.span(1) for value in values if _is_no_placeholder(value[1]))
    if "cookie" in lower or "curl" in lower:
        for header in _COOKIES.finditer(text):
            for cookie in _COOKIE.finditer(header[1]):
                if _is_no_word(cookie[1]):
                    yield header.start(1) + cookie.start(1), header.start(1) + cookie.end(1)
