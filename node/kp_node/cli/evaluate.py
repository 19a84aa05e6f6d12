"""Measuring how good the advice is."""

import gc
import signal
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kp_node.cli.context import open_home
from kp_node.cli.encoder import encoder_files
from kp_proto.errors import ValidationError
from kp_runtime.terminal import JsonOption, print_json, print_table, say, warn

if TYPE_CHECKING:
    from kp_node.advice.scorecards import Scorecard

app = typer.Typer()

_LOGS = "Files or folders, in any format that `ingest` reads. Without any, report on the node's own traces."
_SKILL = "Use what this node has learned for a skill, alone and joined, instead of learning from the logs."
_TOOLS = "The agent's tool definitions, as JSON, if the logs do not carry them."
_ENCODER = "The text encoder: english, multilingual, a hub id or a folder."
_WIDTH = 96


@app.command()
def evaluate(
    context: typer.Context,
    logs: Annotated[list[Path] | None, typer.Argument(help=_LOGS, readable=False)] = None,
    skill: Annotated[str | None, typer.Option(metavar="NAME", help=_SKILL)] = None,
    tools: Annotated[Path | None, typer.Option(metavar="FILE", help=_TOOLS)] = None,
    encoder: Annotated[str | None, typer.Option(metavar="NAME", help=_ENCODER)] = None,
    as_json: JsonOption = False,
) -> None:
    """See what advice would save on your logs. It needs no node, keeps nothing and sends nothing."""
    if (tools or encoder) and (skill or not logs):
        raise ValidationError("--tools and --encoder are for logs without --skill: a node has its own")
    cards = [_of_logs(context, logs, skill, tools, encoder)] if logs else _of_node(context, skill)
    if as_json:
        print_json(cards[0].to_dict() if logs else [card.to_dict() for card in cards])
        return
    for number, card in enumerate(cards):
        if number:
            say()
        _print(card)
    if not cards:
        from kp_node.advice.scoring import LEAST_CONVERSATIONS

        say(f"Nothing is scored yet: it takes {LEAST_CONVERSATIONS} conversations that call a skill's tools.")


def _of_logs(
    context: typer.Context, logs: list[Path], skill: str | None, tools: Path | None, encoder: str | None
) -> "Scorecard":
    from kp_node.advice import evaluation
    from kp_node.boundary.encoder_download import locate_encoder
    from kp_node.ingest.scratch import scratch_node
    from kp_runtime.tool_files import read_tools_file

    declared = read_tools_file(tools) if tools else ()
    home = open_home(context) if skill else None
    gc.set_threshold(50_000)  # traces are many small objects, none of them in a cycle
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that the scratch node is still removed
        signal.signal(ending, signal.default_int_handler)
    with scratch_node(locate_encoder(encoder) if encoder else encoder_files(context.obj)) as scratch:
        conversations = evaluation.read_logs(scratch, logs, warn)
        if sys.stderr.isatty():
            warn(f"Read {len(conversations):,} conversations that call tools. Learning and scoring…")
        if home and skill:
            return evaluation.evaluate_on_node(home, skill, conversations)
        return evaluation.evaluate_alone(scratch.encoder, conversations, declared)


def _of_node(context: typer.Context, skill: str | None) -> list["Scorecard"]:
    from kp_node.advice.new_conversations import score_arrivals, waiting
    from kp_node.advice.scorecards import stored_scorecards
    from kp_node.home import is_initialised

    if not is_initialised(context.obj):
        raise ValidationError("name your agent's log files or folders: `kp-node evaluate LOGS`")
    home = open_home(context)
    for name in waiting(home):
        if skill in (None, name):
            score_arrivals(home, name)
    return [card for card in stored_scorecards(home.db) if skill in (None, card.skill)]


def _print(card: "Scorecard") -> None:
    from kp_node.advice.scorecards import ENOUGH_TO_COMPARE

    whole = card.work["all"]
    best = whole.joined or whole.alone
    tokens = f" (all of them take about {card.definition_tokens:,} tokens)" if card.definition_tokens else ""
    opening = f"{card.skill}: a" if card.skill else "A"
    _paragraph(
        f"{opening} shortlist of {best.list_size:.1f} of your {card.tools:,} "
        f"tools held the next call {best.coverage:.1%} of the time. Over whole conversations, it would have "
        f"saved {max(0, best.tokens_saved):.0%} of the tool definitions in your prompts{tokens}."
    )
    say()
    print_table(
        ("Work", "Conversations", "Model", "First is right", "List holds it", "List size", "Tokens saved"),
        (
            (
                *(("", "") if model == "joined" else (kind, f"{work.conversations:,}")),
                *(model, f"{figures.accuracy:.1%}", f"{figures.coverage:.1%}"),
                *(f"{figures.list_size:.1f}", f"{figures.tokens_saved:.0%}"),
            )
            for kind, work in card.work.items()
            for model, figures in (("alone", work.alone), ("joined", work.joined))
            if figures
        ),
    )
    say()
    notes = [
        f"Your own model learned from {card.learned_from:,} conversations, and no model had trained on those "
        "scored. Failed ones are not scored. New work is unlike what it learned from."
    ]
    if not card.definition_tokens:
        remedy = "add a tools.json to the skill" if card.skill else "give them with --tools FILE"
        notes.append(f"The tools' definitions are unknown, so each counts alike: {remedy}.")
    if whole.conversations < ENOUGH_TO_COMPARE:
        notes.append(f"Only {whole.conversations} could be scored, so these figures are rough.")
    if best.list_size > card.tools / 2:
        notes.append("The list stays long while the model is unsure; more conversations usually shorten it.")
    elif best.tokens_saved < 1 / 4:
        notes.append("Less is saved than the size suggests, since within a conversation the list only grows.")
    _paragraph(" ".join(notes))
    say()
    answer, reason = card.verdict()
    _paragraph(f"Is joining worth it? {answer.capitalize()}. {reason}")


def _paragraph(text: str) -> None:
    for line in textwrap.wrap(text, _WIDTH):
        say(line)
