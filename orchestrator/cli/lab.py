from typing import Annotated

import typer

from orchestrator.session.options import DEFAULT_TRANSCRIPTS, Json, ModelOptions, Transcripts, grouped
from orchestrator_tools.errors import UserError

app = typer.Typer(
    help="The practice server, with planted faults.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("list")
def list_scenarios(json: Json = False) -> None:
    """List the scenarios, and which are up."""
    from rich.table import Table

    from orchestrator.lab import SCENARIOS
    from orchestrator.session import labs
    from orchestrator.views import output

    up = labs.named()
    rows = [
        {"name": n, "playbook": s.playbook, "summary": s.summary, "up": n in up} for n, s in SCENARIOS.items()
    ]
    if json:
        return output.print_json({"scenarios": rows})
    console = output.console()
    for playbook in dict.fromkeys(each.playbook for each in SCENARIOS.values()):
        table = Table.grid(padding=(0, 2))
        table.add_column(min_width=22, no_wrap=True)
        for name, each in SCENARIOS.items():
            if each.playbook == playbook:
                table.add_row(f"  {name} (up)" if name in up else f"  {name}", each.summary)
        console.print(f"orchestrator run {playbook} --lab SCENARIO", style="bold")
        console.print(table, "")
    console.print("random-N, for any number N, draws up to three faults for low_accept_length.")
    return None


@app.command()
def up(
    scenario: Annotated[str, typer.Argument()] = "two-faults",
    start_seconds: Annotated[float, typer.Option(min=0, help="How long its server takes to start.")] = 1.5,
    json: Json = False,
) -> None:
    """Start a lab that stays up, so that several commands can work on it."""
    from orchestrator.session import labs
    from orchestrator.views import output

    wanted = labs.scenario(scenario)
    if scenario in labs.named():
        raise UserError(
            f"The lab {scenario} is already up. Take it down with `orchestrator lab down {scenario}`."
        )
    lab = labs.build(scenario, start_seconds)
    paths = {name: str(getattr(lab, name)) for name in ("folder", "source", "target", "draft", "log")}
    if json:
        return output.print_json({"scenario": scenario, "port": lab.port, **paths, "vars": lab.vars})
    server = "failed to start on" if lab.launch else "is on"
    print(f"The lab ({scenario}) is up, in {lab.folder}. Its server {server} port {lab.port}.")
    print(f"  orchestrator run {wanted.playbook} --lab {scenario}\n  orchestrator lab down {scenario}")
    return None


@app.command()
@grouped
def score(
    planner: ModelOptions,
    only: Annotated[list[str] | None, typer.Argument(metavar="[SCENARIO]...", help="Instead of all.")] = None,
    random: Annotated[
        int | None, typer.Option(min=0, help="How many random ones [20, or 0 with names].")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The first random scenario's number.")] = 0,
    named: Annotated[bool, typer.Option(help="Include the named scenarios.")] = True,
    jobs: Annotated[int, typer.Option(min=1, help="At once. A busy machine blurs the lab's speed.")] = 1,
    transcripts: Transcripts = DEFAULT_TRANSCRIPTS / "score",
    json: Json = False,
) -> None:
    """Run scenarios, and score each run against the lab's own state and answer key.

    With --model, that model plans alone, with no playbook.
    """
    from orchestrator.lab import SCENARIOS
    from orchestrator.session import labs, scoreboard

    count = (0 if only else 20) if random is None else random
    names = [*(only or (SCENARIOS if named else [])), *(f"random-{n}" for n in range(seed, seed + count))]
    raise typer.Exit(
        scoreboard.score([labs.scenario(name) for name in names], planner, jobs, transcripts, json)
    )


@app.command()
def down(scenario: Annotated[str | None, typer.Argument(help="Leave it out for every lab.")] = None) -> None:
    """Stop a lab's processes and remove its folder."""
    from orchestrator.lab import Lab
    from orchestrator.session import labs

    chosen = {name: folder for name, folder in labs.named().items() if scenario in (None, name)}
    for name, folder in chosen.items():
        labs.take_down(Lab.open(folder))
        print(f"The lab ({name}) is down.")
    if not chosen:
        print(f"No lab{f' named {scenario!r}' if scenario else ''} is up.")
