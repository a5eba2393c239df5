"""A check-up on one screen: what is wrong, worst first; then what is fine; then what was not checked."""

from rich.console import Console

from orchestrator.doctor.findings import WORST_FIRST, Report
from orchestrator.views.text import count, plain

STYLES = {"fault": "bold red", "warning": "bold yellow", "note": "bold cyan"}
HEADLINE_STYLES = {"fault": "bold red", "not_checked": "bold yellow", "fine": "bold green"}
FIGURES = {
    "decode_tok_s": "decoding {:.0f} tok/s",
    "prefill_tok_s": "prefill {:.0f} tok/s",
    "accept_length": "accept length {:.1f}",
    "context_length": "context {:.0f} a request",
}
MARGIN = 9


def headline(report: Report) -> str:
    severities = [finding.severity for finding in report.findings]
    counts = [count(severities.count(each), each) for each in WORST_FIRST if each in severities]
    if report.status == "not_checked":
        beside = f" Besides: {', '.join(counts)}." if counts else ""
        return f"Cannot tell: the replies could not be judged.{beside}"
    return ", ".join(counts if report.faults else ["No fault was found", *counts]) + "."


def figure_words(report: Report) -> list[str]:
    return [FIGURES[name].format(value) for name, value in report.figures.items()]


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
    console.print()
    if report.fine:
        paragraph("fine", ", ".join(report.fine), label_style="green")
    if report.figures:
        paragraph("figures", ", ".join(figure_words(report)))
    for at, each in enumerate(report.not_checked):
        paragraph("" if at else "skipped", f"{each.what}: {each.why.rstrip('.')}.", "dim")
