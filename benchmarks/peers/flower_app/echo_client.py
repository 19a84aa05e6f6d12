"""A node that trains nothing: it adds a constant, so that the server can check the average."""

from typing import Any

from flwr.app import Context
from flwr.client import Client, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import NDArrays
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS


class Echo(NumPyClient):
    def fit(self, parameters: NDArrays, config: Any) -> tuple[NDArrays, int, dict[str, Any]]:
        return [parameters[0] + 0.25], 500, {}


def client_fn(context: Context) -> Client:
    return Echo().to_client()


def masked_if_asked(message: Any, context: Context, call_next: Any) -> Any:
    asked = RECORD_KEY_CONFIGS in message.content.config_records
    return secaggplus_mod(message, context, call_next) if asked else call_next(message, context)


app = ClientApp(client_fn=client_fn, mods=[masked_if_asked])
