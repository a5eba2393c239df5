"""Cuts a client's text out of lines that were taken from a log, as by `grep` or `tail`.

Such a line may be the middle of a prompt, and nothing in it says so. So it is looked up where it came
from: what the log holds, and the cut log does not, is a client's.
"""

import inspect
import json
import re
from collections.abc import Iterable

from orchestrator_tools.context import Context
from orchestrator_tools.logs import client_text
from orchestrator_tools.logs.client_text import MARK, mark_for, without_client_text

SEARCH_S = 60
NOT_CHECKED = "[left out: it could not be checked for a client's text; try server_logs]"

# What grep, `cat -n`, journald, Docker, Compose and kubectl put before a line.
_PREFIX = re.compile(
    r"(?:[^\s:]*[./][^\s:]*?(?::|-(?=\d+-)))?(?: *\d+(?:[:\t]|-(?!\d\d-)))?"
    r"(?:.{0,80}?\S\[\d+\]: |[\w.-]+ +\| |\[pod/\S+\] )?(?:\d{4}-\d\d-\d\dT\S+ (?:std\w+ [FP] )?)?"
)
_GAP = re.compile(f"{MARK.pattern}|…")
_COULD_BE_TEXT = re.compile(r"[^\W\d]|\d\D\d|\d{7}")  # and not just a count

# It runs on the host, so that a large log never crosses the link. It reads each log from its end.
_LOOK_UP = r"""
import glob, json, os, sys
asked = json.loads(sys.stdin.buffer.read())
unseen, private, size, lead = set(asked["pieces"]), set(), 1 << 20, 64 << 10
names = [os.path.expanduser(os.path.expandvars(name)) for name in asked["names"] if name.isprintable()]
names += [os.path.join(folder, name) for folder in filter(os.path.isdir, names) for name in names]
paths = {os.path.realpath(path) for name in names for path in [name, *glob.glob(name)[:1000]]}
for path in [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]:
    with open(path, "rb") as file:
        ends = range(os.path.getsize(path), 0, -size)
        for end in ends if unseen else []:
            start = file.seek(max(0, end - size - lead))
            text = file.read(end - start).decode(errors="replace")
            if end == ends[0] and not is_log(text):
                break
            found = {piece for piece in unseen if piece in text}
            if found:
                cut = without_client_text(text, midway=start > 0)
                private |= {piece for piece in found if piece not in cut}
                unseen -= found
print(json.dumps(list(private)))
"""


def program_for_the_host(main: str) -> str:
    """Python source in which `main` can use all of `client_text`."""
    return inspect.getsource(client_text) + main


def cut_as_in_files(context: Context, lines: list[str], names: Iterable[str]) -> list[str]:
    """Those of `names` that are no log on the host are passed over."""
    pieces = _pieces_in_doubt(lines)
    if not pieces:
        return lines
    asked = {"pieces": list({piece for each in pieces.values() for piece in each}), "names": list(set(names))}
    command = [context.host.identity.python, "-I", "-S", "-c", program_for_the_host(_LOOK_UP)]
    done = context.host.run(command, stdin=json.dumps(asked).encode(), timeout_s=SEARCH_S, limit=1 << 25)
    if done.code != 0:
        return [NOT_CHECKED if line in pieces else line for line in lines]
    return _cut(lines, pieces, set(json.loads(done.stdout)))


def cut_as_in_log(lines: list[str], log: str) -> list[str]:
    pieces, cut = _pieces_in_doubt(lines), without_client_text(log)
    private = {piece for each in pieces.values() for piece in each if piece in log and piece not in cut}
    return _cut(lines, pieces, private)


def _pieces_in_doubt(lines: list[str]) -> dict[str, set[str]]:
    """For each line, how the log would spell the parts of it that the line alone gives no reason to cut."""
    pieces: dict[str, set[str]] = {}
    for line in set(lines):
        cut = without_client_text(line)
        prefix = _PREFIX.match(cut)
        bare = cut[prefix.end() if prefix else 0 :]
        for part in [*_GAP.split(cut), *_GAP.split(bare)]:
            if _COULD_BE_TEXT.search(part):
                in_json = json.dumps(part.strip(), ensure_ascii=False)[1:-1]
                pieces.setdefault(line, set()).update([part.strip(), in_json])
    return pieces


def _cut(lines: list[str], pieces: dict[str, set[str]], private: set[str]) -> list[str]:
    return [mark_for(line) if private & pieces.get(line, set()) else line for line in lines]
