"""The remedy that an error message states itself, as a change to the launch."""

import re

from orchestrator_tools.logs.values import Advice

_NAME = r"(?P<name>--[a-z][\w-]+|[a-z]+(?:_[a-z\d]+)+)"
_NUMBER = r"(?P<value>\d{1,12}(?:\.\d+)?)"
_BOUND = re.compile(
    rf"(?i)\b(?:lower|reduce|decrease|raise|increase|set)(?:ing)? (?:the )?{_NAME} "
    rf"(?P<how>to at most|to at least|to no more than|to <=|to >=|to|above|below|<=|>=) ?{_NUMBER}"
)
_INSTRUCTION = re.compile(
    r"(?i)\b(?:use|using|pass|passing|set|setting|add|adding|specify|try|export|with)\b"
)
_REMOVAL = re.compile(
    r"(?i)\b(?:remove|drop|unset|(?:(?:re-?)?(?:try|run|launch|start))(?: again| it| \w+ing)? without"
    r"|(?<!you )(?:do not|dont|never|avoid|stop) (?:us(?:e|ing)|(?:set|pass|add|specify|enabl)\w*))"
    r" (?:the )?(--[a-z][\w-]+)"
)
# Before a verb in its clause, these deny it or make it a mere circumstance. Apostrophes are gone by then.
_NOT_ASKED = re.compile(
    r"(?i)(?<![\w-])(?:not?|never|cannot|(?:ca|do|does|did|wo|is|are|should|must|could)nt|avoid|stop|unable"
    r"|unsupported|incompatible|impossible|refus\w+|fail\w*|crash\w*|without|instead of|rather than"
    r"|if|unless|when|while|because)(?![\w-])"
)
# After it, these make it the subject of a complaint, as in "Using --x is not supported".
_COMPLAINT = re.compile(
    r"(?i) (?:is|are|was|has|does|will|would|can|may)(?:nt|not)? | (?:cant|wont|requires|fail\w*|causes)\b"
)
_NEXT_CLAUSE = re.compile(r"(?i)[,:(]| - |\b(?:please|so|but) ")
_REASON = re.compile(r"[,(]| (?:if|when|unless|so|as|since|because|which|that|and|or|to(?= [a-z]+ )) ")
_NOT_THESE = re.compile(
    r" (?:instead of|rather than|without|not|never|dont|or) | to (?:a |an )?(?:small|larg|low|high)"
)
_FLAG = re.compile(r"(?<![\w-])(--[a-z][\w-]*\w)(?![\w*-])(?:[= ](?P<value>\w[\w.+-]*\w|\w)(?![\w/:]))?")
_KEYWORD = re.compile(r"(?<![\w.-])([a-z]+(?:_[a-z\d]+)+)=(True|\d+)\b")
_VARIABLE = re.compile(
    r"\b((?:SGLANG|VLLM|NCCL|GGML|FLASHINFER)_[A-Z\d_]+)(?:=| to )(\w[\w.]*\w|\w)(?![\w/:])"
)
_PROSE = re.compile(
    r"to|or|and|if|in|for|with|when|instead|flag|option|argument|as|at|on|so|is|the|it|by|from|which|that|a|an"
)
# A log is not trusted to open a server up, to run code, or to turn a safeguard off.
_LOWERS_SECURITY = re.compile(
    r"(?i)trust|insecure|unsafe|allow|auth|key|ssl|tls|verif|host|cors|origin|pickle|weights.only|dev.mode"
    r"|remote|plugin|middleware|custom.logit|extension|serializ|sandbox|media|path|dir$|url|proxy|log|debug"
    r"|tools$|tool.server|mcp|agent|props|slots|rpc|lora.updat|webui|load.format|cls$|token$|port$|ifname"
)


def lowers_security(name: str) -> bool:
    return bool(_LOWERS_SECURITY.search(name))


def advice_in(message: str) -> Advice | None:
    """The first remedy that the message spells out. One that only says "a smaller value" is none."""
    text = re.sub(r"[`'\"]", "", message).partition("[type=")[0]
    for sentence in re.split(r"(?<=[.;!])\s+|\n", text):
        advice = _bound(sentence) or _removal(sentence) or _instruction(sentence)
        if advice and not any(map(lowers_security, [*advice.set, *advice.unset, *advice.env])):
            return advice
    return None


def flags_in(words: str) -> dict[str, bool | int | float | str]:
    """Each flag with the value written after it, or True."""
    return {
        match[1]: match["value"] if match["value"] and not _PROSE.fullmatch(match["value"]) else True
        for match in _FLAG.finditer(words)
    }


def as_flag(name: str) -> str:
    return name if name.startswith("-") else "--" + name.replace("_", "-")


def _is_asked_for(words: re.Match[str]) -> bool:
    """No remedy is better than one that is the wrong way round."""
    before = _NEXT_CLAUSE.split(words.string[: words.start()])[-1]
    after = _REASON.split(words.string[words.end() :])[0]
    return not (_NOT_ASKED.search(before) or _COMPLAINT.search(after))


def _bound(sentence: str) -> Advice | None:
    match = _BOUND.search(sentence)
    if not match or match["name"].isupper() or not _is_asked_for(match):
        return None
    is_whole = match["value"].isdigit()
    step = {"above": 1, "below": -1}.get(match["how"].lower(), 0)
    value = int(match["value"]) + step if is_whole else round(float(match["value"]) + step * 0.02, 3)
    return Advice(set={as_flag(match["name"]): value})


def _removal(sentence: str) -> Advice | None:
    match = _REMOVAL.search(sentence)
    return Advice(unset=[match[1]]) if match and _is_asked_for(match) else None


def _instruction(sentence: str) -> Advice | None:
    verb = _INSTRUCTION.search(sentence)
    if not verb:
        return None
    only_states_a_fact = verb[0].lower() == "with" and not re.search(r"(?i)run|start|launch", sentence)
    if only_states_a_fact or not _is_asked_for(verb):
        return None
    words = _NOT_THESE.split(sentence[verb.end() :])[0]
    if re.search(r"(?i)(?<![\w-])(?:remov|dropp|unsett|disabl|omitt|avoid)ing ", words):
        return None
    if variable := _VARIABLE.search(words):
        return Advice(env={variable[1]: variable[2]})
    names_no_value = re.search(r" to (?:a |an )?(?:small|larg|low|high)|increas|decreas|reduc", sentence)
    if (flags := flags_in(words)) and not names_no_value:
        return Advice(set=flags)
    if keyword := _KEYWORD.search(words):
        return Advice(set={as_flag(keyword[1]): True if keyword[2] == "True" else int(keyword[2][:12])})
    return None
