"""A check-up on one screen: what is wrong, worst first; then what is fine; then what was not checked."""

from rich.console import Console

from orchestrator.doctor.findings import AGREES, ANSWERS, ODD_ONE_OUT, WORST_FIRST, Compared, Report
from orchestrator.views import comparison
from orchestrator.views.text import count, plain

STYLES = {"fault": "bold red", "warning": "bold yellow", "note": "bold cyan"}
HEADLINE_STYLES = {"fault": "bold red", "not_checked": "bold yellow", "fine": "bold green"}
FIGURES = {
    "decode_tok_s": "decoding {:.0f} tok/s",
    "ceiling_share": "{:.0%} of the GPU's ceiling",
    "prefill_tok_s": "prefill {:.0f} tok/s",
    "accept_length": "accept length {:.1f}",
    "context_length": "context {:.0f} a request",
}
MARGIN = 9
MOST_SHOWN = 6  # differences of one kind


def headline(report: Report) -> str:
    severities = [finding.severity for finding in report.findings]
    counts = [count(severities.count(each), each) for each in WORST_FIRST if each in severities]
    if report.status == "not_checked":
        if report.compared and report.compared.is_given:
            what = "it could not be compared"
        elif ANSWERS in report.fine:
            what = "not all could be checked"
        else:
            what = "the replies could not be judged"
        beside = f" Besides: {', '.join(counts)}." if counts else ""
        return f"Cannot tell: {what}.{beside}"
    return ", ".join(counts if report.faults else ["No fault was found", *counts]) + "."


def among_several(report: Report) -> str:
    """What its replicas say of it, or else its headline."""
    if odd := next((each for each in report.findings if each.id == ODD_ONE_OUT), None):
        return f"{headline(report)} {odd.claim}"
    return f"{headline(report)} It agrees with a replica." if AGREES in report.fine else headline(report)


def figure_words(report: Report) -> list[str]:
    return [FIGURES[name].format(value) for name, value in report.figures.items() if name in FIGURES]


def _beside(compared: Compared) -> list[tuple[str, str]]:
    """Each line with its label."""
    lines = [("against", compared.reference), *(("", line) for line in comparison.how_far(compared))]
    differing = (
        ["This server's value comes first."]
        if any(None not in (each.server, each.reference) for each in compared.differences)
        else []
    )
    for title, members in comparison.by_group(compared):
        more = f"; and {len(members) - MOST_SHOWN} more in the report" if members[MOST_SHOWN:] else ""
        differing.append(f"{title}: {'; '.join(members[:MOST_SHOWN])}{more}.")
    differing = [
        *(differing or ["Nothing, of all that was compared."]),
        *filter(None, [comparison.sampled(compared)]),
    ]
    return lines + [("" if at else "differs", line) for at, line in enumerate(differing)]


def show(console: Console, report: Report, where: str) -> None:
    def paragraph(label: str, text: str, style: str = "", label_style: str = "") -> None:
        body = plain(text, style)
        lines = body.wrap(console, max(20, console.width - MARGIN)) if console.is_terminal else [body]
        head = plain(f"{label:<{MARGIN}}", label_style or style)
        console.print(head + plain("\n" + " " * MARGIN).join(lines), soft_wrap=True)

    console.print(plain(f"{report.server or 'The server'} on {where}", "dim"), soft_wrap=True)
    console.print(plain(headline(report), HEADLINE_STYLES[report.status]))
    if report.status == "not_checked":
        console.print(plain(report.why_no_verdict or ""), soft_wrap=not console.is_terminal)
    if report.how:
        console.print(plain(report.how))
    for finding in report.findings:
        console.print()
        paragraph(finding.severity, finding.claim, "bold", STYLES[finding.severity])
        paragraph("", finding.evidence)
        if finding.remedy:
            paragraph("", finding.remedy)
        if finding.playbook:  # on one line, to be copied
            console.print(plain(" " * MARGIN + finding.next, "cyan"), soft_wrap=True)
    if report.compared and comparison.is_worth_showing(report.compared):
        console.print()
        for at, (label, line) in enumerate(_beside(report.compared)):
            paragraph(label, line, "" if at else "bold")
    console.print()
    if report.fine:
        paragraph("fine", ", ".join(report.fine), label_style="green")
    if report.figures:
        paragraph("figures", ", ".join(figure_words(report)))
    for at, each in enumerate(report.not_checked):
        paragraph("" if at else "skipped", f"{each.what}: {each.why.rstrip('.')}.", "dim")
