"""The saved results as Markdown tables."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.peers.splits import Json


def markdown(results: Json) -> str:
    sections = {
        "accuracy": _accuracy,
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


def _accuracy(results: Json) -> Iterator[str]:
    sets, demo = results["sets"], results["demo"]
    epsilons = " / ".join(next(iter(sets.values()))["product"])
    yield f"The mean of split seeds {', '.join(map(str, results['seeds']))}. Pairs are for ε = {epsilons}."
    yield _table(
        ("Set", "Alone", "Opacus with FedAvg", "kp-node", "Ratio", "Pooled", "Risk AUC", "Pooled risk AUC"),
        (
            (
                name,
                f"{found['alone']['top1']:.1f}",
                _pair(scores["top1"] for scores in found["opacus_fedavg"].values()),
                _pair(scores["top1"] for scores in found["product"].values()),
                _pair(found["product_over_opacus"].values(), 2),
                f"{found['pooled']['top1']:.1f}",
                _pair((scores["risk_auc"] for scores in found["product"].values()), 2),
                _pair([found["pooled"]["risk_auc"]], 2),
            )
            for name, found in sets.items()
        ),
    )
    yield (
        f"On {demo['set']}, seed {demo['seed']}, at ε = {demo['epsilon']}, `kp-node demo` gives "
        f"{demo['top1']} and the cycle in one process {demo['in_one_process']}."
    )
    yield f"Seed {demo['seed']}, ε = {demo['epsilon']}: an organisation's own kinds of task / the others."
    yield _table(
        ("Set", "Local", "Shared", "Default mix", "Shared, poisoned", "Default mix, poisoned"),
        ((name, *(_pair(mix.values()) for mix in found["mix"].values())) for name, found in sets.items()),
    )


def _rounds(results: Json) -> Iterator[str]:
    yield _table(
        ("Nodes", "Values", "kp-node", "Flower FedAvg", "Flower SecAgg+", "Node's peak", "SuperNode's peak"),
        (
            (
                found["nodes"],
                f"{found['values']:,}",
                f"{found['product']['seconds_per_round']:.3f} s",
                *(
                    f"{seconds:.1f} s ({found['times_faster'][kind]:.0f}×)"
                    for kind, seconds in found["flower"]["seconds_per_round"].items()
                ),
                f"{max(found['product']['node_peak_mb'].values()):.0f} MB",
                f"{found['flower']['node_peak_mb']:.0f} MB",
            )
            for found in results["federations"]
        ),
    )


def _crowd(results: Json) -> Iterator[str]:
    times = f"{results['offer_seconds']:.1f} s", f"{results['seconds_per_round']:.2f} s"
    yield _table(("Nodes", "Rounds", "Offer", "A round"), [(results["nodes"], results["rounds"], *times)])


def _gradients(results: Json) -> Iterator[str]:
    seconds = {"kp-node": results["product_seconds"]}
    seconds |= {f"Opacus, {mode}": taken for mode, taken in results["opacus_seconds"].items()}
    yield _table(
        (f"{results['units']:,} units, {results['steps']:,} steps", "One sum", "Over kp-node's"),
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


def _pair(figures: Iterable[float | None], digits: int = 1) -> str:
    return " / ".join("-" if figure is None else f"{figure:.{digits}f}" for figure in figures)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
