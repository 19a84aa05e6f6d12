"""The demonstration."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kp_runtime.terminal import JsonOption, print_json, print_table, say, warn

app = typer.Typer()


@app.command()
def demo(
    split: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="SPLIT",
            help="A folder with skill/SKILL.md and orgs/*.jsonl, in place of generated traces. "
            "skill/tools.json defines the model's tools, and tools/ORG.json an organisation's own.",
        ),
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(help="Each conversation's ε; by default the skill's.")
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Leave the homes and sample logs here.")
    ] = None,
    encoder: Annotated[
        str, typer.Option(metavar="NAME", help="The federation's text encoder, as for `init`.")
    ] = "english",
    as_json: JsonOption = False,
) -> None:
    """Run a whole federation on this machine: a coordinator and a node for each organisation."""
    from kp_node.demo.federation import run_demo

    result = run_demo(split, epsilon, keep, encoder, progress=warn)
    if as_json:
        print_json(result)
        return
    say()
    say(f"Next-tool accuracy on {result['questions']} held-out questions about {result['skill']}")
    say(f"({result['traces']} traces; the questions cover every organisation's kinds of task)")
    say()
    print_table(
        ("Organisation", "Traces", "Alone", "Together", "ε spent", "What left"),
        (
            (
                org["name"],
                org["traces"],
                _percent(org["alone"]),
                _percent(org["together"]),
                f"{org['epsilon_spent']:.2f}",
                _what_left(org["left"]),
            )
            for org in result["organisations"]
        ),
    )
    _print_shortlists([org for org in result["organisations"] if org["shortlist"]])
    say()
    print_table(("Skill", "Level", "What can leave"), (list(skill.values()) for skill in result["skills"]))
    if found := result["found_in_pool"]:
        say()
        say(f"{found['by']} searched the pool for {found['search']}, and found from {found['from']}:")
        for name in found["patterns"][:3]:
            say(f"  {name}")
    if keep:
        say()
        say(f"See for yourself: kp-node --home {keep / result['organisations'][0]['name']} audit log")


def _print_shortlists(organisations: list[dict[str, Any]]) -> None:
    if not organisations:
        return
    say()
    say("The shortlist: the tools to put in the agent's prompt, in each organisation's own names")
    say()
    print_table(
        ("Organisation", "Tools offered", "Holds the next call", "Definition tokens (estimated)"),
        (
            (
                org["name"],
                f"{found['mean_size']:.1f} of {found['tools']}",
                _percent(found["coverage"]),
                f"{found['mean_tokens']:,} of {found['all_tokens']:,}: {found['tokens_saved']:.0f}% saved",
            )
            for org in organisations
            if (found := org["shortlist"])
        ),
    )
    say()
    say(f'For example, after "{organisations[0]["shortlist"]["example"]["request"]}"')
    for org in organisations[:3]:
        say(f"  {org['name']} offers {', '.join(org['shortlist']['example']['tools'])}")


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"


def _what_left(left: dict[str, Any]) -> str:
    names = {"cycle_key": "public key", "gradient": "masked gradient", "patterns": "pattern release"}
    counts = left["messages"].items()
    listed = ", ".join(f"{count} {names.get(kind, kind)}{'s' * (count > 1)}" for kind, count in counts)
    return f"{listed} ({left['bytes'] / 1e6:.1f} MB)"
