"""One release of a Python package, as pip is asked for it: `vllm==0.33.0`."""

import re

RELEASE = r"^([A-Za-z0-9][\w.-]*)(\[[\w,.-]+\])?==[A-Za-z0-9][\w.+!-]*$"


def package_of(release: str) -> str | None:
    """None if this names no release."""
    found = re.fullmatch(RELEASE, release)
    return normalized(found[1]) if found else None


def normalized(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()
