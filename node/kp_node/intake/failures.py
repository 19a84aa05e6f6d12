"""Whether a tool's result reports a failure, for logs that have no flag to say so."""

import re

from pydantic_core import from_json

_OPENING = re.compile(
    r"""\s*+(?:
        (?i:error|exception)(?:\s*:|\s*$|\ (?:executing|calling|invoking|running|in|while)\b)
      | [\w.]{1,80}(?:Error|Exception)[:(]
      | Traceback\ \(most\ recent\ call\ last\)
      | An\ error\ occurred
      | [^\n]{1,200}\ is\ not\ a\ valid\ tool
      | (?:Invalid|Missing)\ [^\n]{1,200}$
      | \w[^\n.]{0,80}\ not\ (?:found|provided|valid)(?:\.?\s*$|\.\ Please\b)
      | \w[\w\ ]{0,40}\ must\ be\ one\ of\b
      | \{\s*["']error["']\s*:\s*(?:[tT]rue|"[^"]|'[^']|\{\s*["'])
      | \{\s*["']status["']\s*:\s*["']error["']
      | <tool_use_error>
      | MCP\ error\ -?\d
      | apply_patch\ verification\ failed
      | failed\ to\ parse\ function\ arguments
      | (?:meta=\S+\ )?content=\[.*\ is_?[eE]rror=True\s*$
    )""",
    re.VERBOSE,
)
# A shell tool states the code in a short header, or on its last lines. Between them it is the command's text.
_CODE = r"(?:exit[ _]?(?:code|status)|(?:process |command )?exited with (?:exit )?(?:code|status))[:=]? ?"
_CODE_IN_HEADER = re.compile(
    rf"\s*+(?:(?:chunk id|wall time|command|directory):[^\n]*\n){{0,3}}"
    rf"(?:{_CODE}|<returncode>)(-?\d{{1,10}})\b",
    re.IGNORECASE,
)
_CODE_AT_END = re.compile(
    r"\n(?:Exit Code: |Command exited with code |\[(?:The c|C)ommand \w+ with exit code )(-?\d{1,10})\.?\]?"
    r"(?:\n(?:Signal|Background PIDs|Process Group PGID): [^\n]*)*\s*$"
)
_END_LENGTH = 200
_CODE_KEYS = ("exit_code", "exitCode", "returncode", "return_code", "exit_status")
# JSON that has none of these states nothing, and is not worth parsing.
_TELLING = ('rror"', '"success"', '"ok"', '"exit', '"return')
_WRAPPERS = ("result", "response", "output")
_NO_ERROR = ("", "none", "null", "false", "ok")
_PAUSE = re.compile(
    r"\b(?:GraphInterrupt|NodeInterrupt|ParentCommand|ApprovalRequired|CallDeferred|InterruptException)\b"
    r"|\bInterrupt\(value=|This tool call requires confirmation"
)


def looks_failed(result: str) -> bool:
    """Whether a result reads as tools report a failed call. A search with no hits has not failed."""
    if result.startswith("{"):
        stated = _stated_in_json(result) if any(map(result.__contains__, _TELLING)) else None
    elif code := _CODE_IN_HEADER.match(result) or _CODE_AT_END.search(
        result, max(len(result) - _END_LENGTH, 0)
    ):
        stated = int(code[1]) != 0
    else:
        stated = None
    if stated is None:
        stated = _OPENING.match(result) is not None or result.endswith("Fix the errors and try again.")
    return stated and not is_pause(result)


def is_pause(error: str) -> bool:
    """Frameworks raise an exception to wait for a person or to hand over, which tracers call an error."""
    return _PAUSE.search(error[:_END_LENGTH]) is not None


def _stated_in_json(text: str) -> bool | None:
    try:
        value = from_json(text)
    except ValueError:
        return None
    while len(value) == 1 and isinstance(inner := next(filter(None, map(value.get, _WRAPPERS)), None), dict):
        value = inner
    for key in ("isError", "is_error"):
        if isinstance(flag := value.get(key), bool):
            return flag
    for holder in (value, value.get("metadata")):
        for key in _CODE_KEYS if isinstance(holder, dict) else ():
            if type(code := holder.get(key)) is int:
                return code != 0
    error = value.get("error")
    if isinstance(error, str) and error.lower() in _NO_ERROR:
        error = None
    if error or value.get("status") == "error" or value.get("success") is False or value.get("ok") is False:
        return True
    return None
