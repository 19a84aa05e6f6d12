"""Times Flower's own FedAvg and SecAgg+ rounds. The first round, which hands out the app, does not count."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Context
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.server.workflow.default_workflows import default_fit_workflow
from flwr.serverapp import Grid, ServerApp

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config: Any = context.run_config
    nodes, replies = config["nodes"], []
    kinds = ["start_up"] + ["fedavg"] * config["fedavg-rounds"] + ["secagg"] * config["secagg-rounds"]
    # Three shares are the fewest that SecAgg+ takes, and so its least work.
    workflows: Any = {"secagg": SecAggPlusWorkflow(num_shares=3, reconstruction_threshold=2)}
    seconds: dict[str, list[float]] = {kind: [] for kind in kinds}
    waiting = iter(kinds)

    def timed(grid: Grid, context: Context) -> None:
        kind, started = next(waiting), time.perf_counter()
        workflows.get(kind, default_fit_workflow)(grid, context)
        seconds[kind].append(time.perf_counter() - started)

    def count(metrics: list[Any]) -> dict[str, Any]:
        replies.append(len(metrics))
        return {}

    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=nodes,
        min_available_clients=nodes,
        initial_parameters=ndarrays_to_parameters([np.zeros(config["values"], np.float32)]),
        fit_metrics_aggregation_fn=count,
    )
    legacy = LegacyContext(context, ServerConfig(num_rounds=len(kinds)), strategy)
    DefaultWorkflow(fit_workflow=timed)(grid, legacy)
    [model] = legacy.state.array_records["parameters"].to_numpy_ndarrays()
    whole = replies == [nodes] * len(kinds) and np.allclose(model, 0.25 * len(kinds), atol=1e-3)
    Path(config["output"]).write_text(json.dumps({"seconds": seconds, "whole": bool(whole)}))
