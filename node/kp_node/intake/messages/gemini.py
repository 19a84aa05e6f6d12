"""The parts of Gemini's contents, in the API's camel case or the Python SDK's snake case."""

from kp_node.intake.dialogue import Dialogue, result_of
from kp_node.intake.fields import call_of, first_of, identifier, object_of, result_text
from kp_proto.transcript import Call
from kp_proto.units import JsonObject

_CODE_TOOL = "code_execution"


def _call(dialogue: Dialogue, part: JsonObject) -> None:
    call = object_of(first_of(part, "functionCall", "function_call"), "functionCall")
    dialogue.call(call_of(call, call.get("id"), path="functionCall."))


def _result(dialogue: Dialogue, part: JsonObject) -> None:
    result = object_of(first_of(part, "functionResponse", "function_response"), "functionResponse")
    call_id = identifier(result.get("id"), "functionResponse.id")
    dialogue.result(result_of(call_id, result.get("name"), response_text(result.get("response"))))


def response_text(response: object) -> str:
    """A response must be an object, so a plain value stands under `output` or `result`."""
    if isinstance(response, dict) and len(response) == 1:
        [(key, value)] = response.items()
        if key in ("output", "result"):
            return result_text(value)
    return result_text(response)


def _code(dialogue: Dialogue, part: JsonObject) -> None:
    code = object_of(first_of(part, "executableCode", "executable_code"), "executableCode")
    dialogue.call(Call(None, _CODE_TOOL, {"code": code.get("code")}))


def _code_result(dialogue: Dialogue, part: JsonObject) -> None:
    result = object_of(first_of(part, "codeExecutionResult", "code_execution_result"), "codeExecutionResult")
    failed = result.get("outcome") not in ("OUTCOME_OK", None)
    dialogue.result(result_of(None, _CODE_TOOL, result_text(result.get("output")), failed))


def _thought(dialogue: Dialogue, part: JsonObject) -> None:
    dialogue.think(result_text(part.get("text")))


KEYS = {
    **dict.fromkeys(("functionCall", "function_call"), _call),
    **dict.fromkeys(("functionResponse", "function_response"), _result),
    **dict.fromkeys(("executableCode", "executable_code"), _code),
    **dict.fromkeys(("codeExecutionResult", "code_execution_result"), _code_result),
    "thought": _thought,
}
