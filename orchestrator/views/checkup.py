"""A check-up on one screen: what is wrong, worst first; then what is fine; then what was not checked."""

from rich.console import Console

from orchestrator.doctor.findings import WORST_FIRST, Report
from orchestrator.views.text import count, plain

STYLES = {"fault": "bold red", "warning": "bold yellow", "note": "bold cyan"}
MARGIN = 9


def headline(report: Report) -> str:
    severities = [finding.severity for finding in report.findings]
    counts = [count(severities.count(each), each) for each in WORST_FIRST if each in severities]
    return ", ".join(counts if report.faults else ["No fault was found", *counts]) + "."


def show(console: Console, report: Report, where: str) -> None:
    def paragraph(label: str, text: str, style: str = "", label_style: str = "") -> None:
        body = plain(text, style)
        lines = body.wrap(console, max(20, console.width - MARGIN)) if console.is_terminal else [body]
        head = plain(f"{label:<{MARGIN}}", label_style or style)
        console.print(head + plain("\n" + " " * MARGIN).join(lines), soft_wrap=True)

    console.print(plain(f"{report.server or 'The server'} on {where}", "dim"), soft_wrap=True)
    console.print(plain(headline(report), "bold red" if report.faults else "bold green"))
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
    console.print()
    if report.fine:
        paragraph("fine", ", ".join(report.fine), label_style="green")
    for at, each in enumerate(report.not_checked):
        paragraph("" if at else "skipped", f"{each.what}: {each.why.rstrip('.')}.", "dim")
