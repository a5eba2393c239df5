"""Ends a test run: lists the tests that were left out, by what they need. A full run may leave out none."""

import sys
from collections import Counter
from xml.etree import ElementTree

from tests.support import parts


def reasons(reports):
    skipped = (each for report in reports for each in ElementTree.parse(report).iter("skipped"))
    # A whole file that is left out has no type, and its reason is in the text.
    return Counter(each.get("message") if each.get("type") else each.text for each in skipped)


def main(reports):
    left_out = reasons(reports)
    if not left_out:
        print("No test was left out.")
        return 0
    print(f"\nLeft out: {left_out.total()} tests.")
    for reason, count in left_out.most_common():
        print(f"{count:>6}  {reason}")
    if parts.may_install():
        print("A full run may leave nothing out.")
        return 1
    print(
        "\nTo get the models, the engines' source and, with micromamba or conda, llama-server (no root):\n"
        "    .venv/bin/python -m tests.support.parts --no-root\n"
        "To run everything, as root on a disposable Debian or Ubuntu machine:\n"
        "    scripts/test full"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
