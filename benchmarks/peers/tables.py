"""The saved results as Markdown tables."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.splits import Json


def markdown(results: Json) -> str:
    sections = {
        "shortlist": _shortlist,
        "accuracy": _accuracy,
        "latency": _latency,
        "ingest": _ingest,
        "rounds": _rounds,
        "crowd": _crowd,
        "gradients": _gradients,
        "large": _large,
        "patterns": _patterns,
    }
    blocks = []
    for part, tables in sections.items():
        if part in results:
            blocks += [f"## {part.capitalize()}", *tables(results[part])]
    return "\n\n".join(blocks)


def _shortlist(results: Json) -> Iterator[str]:
    rows = {"product": "kp-node", "alone": "kp-node, alone", "minilm": "MiniLM search", "bm25": "BM25 search"}
    columns = {
        "covered": "Covered, %",
        "tools": "Tools offered",
        "tokens_saved": "Definition tokens saved, %",
    }
    for form, title, shown in (
        ("at_calls", "A list chosen afresh for each call.", columns),
        (
            "growing",
            "A list that only grows, over every turn of whole conversations.",
            columns | {"changes_per_conversation": "Changes a conversation"},
        ),
    ):
        yield title
        yield _table(
            ("Set (tools)", "Chosen by", *shown.values()),
            (
                (f"{name} ({found['tools']})", label, *(f"{found[row][form][key]:.1f}" for key in shown))
                for name, found in results["sets"].items()
                for row, label in rows.items()
                if row in found
            ),
        )


def _accuracy(results: Json) -> Iterator[str]:
    sets, models = results["sets"], ("alone", "shared", "joined")
    yield "The next tool named first, in percent, where each member does its own kinds of task."
    yield _table(
        ("Set", "Alone", "Opacus with FedAvg", "kp-node's shared model", "kp-node's default advice"),
        (
            (
                name,
                *(
                    f"{scores['top1']:.1f}"
                    for scores in (own["alone"], found["opacus_fedavg"], own["shared"], own["joined"])
                ),
            )
            for name, found in sets.items()
            if (own := found["own_kinds"])
        ),
    )
    yield "Members that do the same work. Triples are for alone / the shared model / the default advice."
    groups = {
        "same_work": "An equal share of the runs",
        "few_runs": "50 runs",
        "poisoned": "A share; model poisoned",
    }
    yield _table(
        ("Set", "Each member has", "Next tool right, %", "Covered, %", "Tools offered"),
        (
            (
                name,
                label,
                *(
                    _joined(found[group][model][key] for model in models)
                    for key in ("top1", "covered", "shortlist_size")
                ),
            )
            for name, found in sets.items()
            for group, label in groups.items()
        ),
    )
    labelled = {
        "says_reply_when_finished": "Says reply when finished, %",
        "says_reply": "Says reply before a call, %",
        "urges_a_call_when_finished": "Urges a call when finished, %",
        "risk_auc": "Risk AUC",
    }
    if rows := [
        (name, *(f"{joined[key]:.3g}" for key in labelled))
        for name, found in sets.items()
        if labelled.keys() <= (joined := found["own_kinds"]["joined"]).keys()
    ]:
        yield _table(("Set", *labelled.values()), rows)


def _latency(results: Json) -> Iterator[str]:
    long = f"{results['long_messages']} messages"
    callers = {
        "minilm": "MiniLM search, in process",
        "http": "Advice over HTTP",
        "client": "Through the Python client",
        "long_http_sent_whole": f"After {long}, sent whole over HTTP",
        "long_client_with_id": f"After {long}, the client with a conversation id",
        "long_adapter": f"After {long}, an adapter",
    }
    yield _table(
        ("Median / 95th percentile, ms", *(f"{size['tools']:,} tools" for size in results["sizes"])),
        (
            (label, *(_joined((size[key]["p50_ms"], size[key]["p95_ms"])) for size in results["sizes"]))
            for key, label in callers.items()
        ),
    )


def _ingest(results: Json) -> Iterator[str]:
    programs = {"kp-node": results["product"]}
    programs |= {f"--against, {number}": found for number, found in enumerate(results["others"], 1)}
    yield _table(
        ("Program", "Runs", "A second", "A second of CPU", "Bytes each on disk"),
        ((label, *(f"{figure:,.0f}" for figure in found.values())) for label, found in programs.items()),
    )


def _rounds(results: Json) -> Iterator[str]:
    product, flower = results["product"], results["flower"]
    row = (
        results["nodes"],
        f"{results['values']:,}",
        f"{product['seconds_per_round']:.3f} s",
        *(
            f"{flower['seconds_per_round'][kind]:.1f} s ({times:.0f}×)"
            for kind, times in results["times_faster"].items()
        ),
        *(f"{found['node_peak_mb']:.0f} MB" for found in (product, flower)),
    )
    yield _table(
        ("Nodes", "Values", "kp-node", "Flower FedAvg", "Flower SecAgg+", "Node's peak", "SuperNode's peak"),
        [row],
    )


def _crowd(results: Json) -> Iterator[str]:
    times = f"{results['offer_seconds']:.1f} s", f"{results['seconds_per_round']:.2f} s"
    yield _table(("Nodes", "Rounds", "Offer", "A round"), [(results["nodes"], results["rounds"], *times)])


def _gradients(results: Json) -> Iterator[str]:
    seconds = {"kp-node": results["product_seconds"]}
    seconds |= {f"Opacus, {mode}": taken for mode, taken in results["opacus_seconds"].items()}
    yield _table(
        (
            f"{results['conversations']:,} conversations, {results['steps']:,} steps",
            "One sum",
            "Over kp-node's",
        ),
        (
            (who, f"{1000 * taken:.0f} ms", f"{taken / seconds['kp-node']:.2f}×")
            for who, taken in seconds.items()
        ),
    )
    yield f"The sums differ by at most {results['largest_difference']:.0e} of their length."


def _large(results: Json) -> Iterator[str]:
    training, patterns = results["training"], results["patterns"]
    yield _table(
        (f"One node, {results['traces']:,} traces", "Measured"),
        [
            ("Ingest", f"{results['ingest_seconds']:.1f} s"),
            ("Offer", f"{training['offer_seconds']:.1f} s"),
            ("A round", f"{training['seconds_per_round']:.2f} s"),
            ("Peak memory", f"{training['peak_mb']:.0f} MB"),
            ("`kp-node preview`", f"{patterns['preview_seconds']:.1f} s"),
            ("`kp-node publish`", f"{patterns['publish_seconds']:.1f} s"),
        ],
    )


def _patterns(results: Json) -> Iterator[str]:
    settings = results["settings"]
    yield "The percentage of held-out runs opened, and in brackets the number of patterns in the pool."
    yield _table(
        ("Released on nights", "`quality_threshold`", *settings[0]["sets"]),
        (
            (
                ", ".join(map(str, setting["released_on_nights"])),
                f"{setting['quality_threshold']:g}",
                *(f"{found['opened']:.1f} ({found['patterns']})" for found in setting["sets"].values()),
            )
            for setting in settings
        ),
    )


def _joined(figures: Iterable[float]) -> str:
    return " / ".join(f"{figure:.1f}" for figure in figures)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
