"""The attribute names of every convention for agents' spans that the node reads.

They are those of OpenTelemetry GenAI, OpenInference, OpenLLMetry, the Vercel AI SDK, MLflow, Google ADK,
Langfuse, LangSmith and Laminar. In each list the first that a span has is taken.
"""

from typing import Literal

Kind = Literal["model", "tool", "agent", "other"]

KIND_KEYS = (
    *("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type"),
    *(
        "ai.operationId",
        "mlflow.spanType",
        "langfuse.observation.type",
        "langsmith.span.kind",
        "lmnr.span.type",
    ),
)
_VERCEL_CALLS = ("ai.generatetext", "ai.streamtext", "ai.generateobject", "ai.streamobject")
KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("chat_model", "generation", "call_llm", "chat.completions"), "model"),
    **dict.fromkeys(
        (f"{call}.{step}" for call in _VERCEL_CALLS for step in ("dogenerate", "dostream")), "model"
    ),
    **dict.fromkeys(("tool", "execute_tool", "ai.toolcall"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent", "workflow", "invoke_workflow", *_VERCEL_CALLS), "agent"),
}
# Tool spans that stand for no call: ADK's after parallel calls, and the Agents SDK's handoff.
BOOKKEEPING = ("(merged", "handoff to ")
# The first part of the attribute names of spans that have nothing to do with models.
PLAIN_NAMESPACES = {
    "http",
    "url",
    "db",
    "rpc",
    "messaging",
    "mcp",
    "net",
    "network",
    "server",
    "faas",
    "code",
}

_METADATA = (
    *("traceloop.association.properties", "ai.telemetry.metadata", "ai.settings.context"),
    *("langsmith.metadata", "langfuse.trace.metadata", "lmnr.association.properties", "metadata"),
)
CONVERSATION_NAMES = ("conversation_id", "session_id", "thread_id", "conversationId", "sessionId", "threadId")
CONVERSATION = (
    *("gen_ai.conversation.id", "session.id"),
    *(f"{prefix}.{name}" for prefix in _METADATA for name in (*CONVERSATION_NAMES, "chatId")),
    *("gen_ai.session.id", "gen_ai.thread.id", "langfuse.session.id", "gcp.vertex.agent.session_id"),
    *("mlflow.trace.session", "conversation.id", "conversation_id", "session_id"),
)
SUBJECT = (
    *("kp.subject", "user.id", "enduser.id", "langfuse.user.id", "mlflow.trace.user"),
    *(f"{prefix}.{name}" for prefix in _METADATA for name in ("user_id", "userId")),
)
AGENT = ("gen_ai.agent.name", "agent.name", "crewai.agent.role", "graph.node.id", "ai.telemetry.functionId")

TOOL = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
CALL_ID = (
    *("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"),
    "traceloop.association.properties.lc_tool_call_id",
)
TOOL_DESCRIPTION = ("gen_ai.tool.description", "tool.description")
TOOL_SCHEMA = ("gen_ai.tool.json_schema", "tool.json_schema")
INPUT = (
    *("gen_ai.tool.call.arguments", "tool_arguments", "gcp.vertex.agent.tool_call_args"),
    *("ai.toolCall.args", "ai.toolCall.input", "crewai.task.description"),
    *("input.value", "traceloop.entity.input", "ai.prompt", "mlflow.spanInputs"),
    *("langfuse.observation.input", "lmnr.span.input", "gen_ai.prompt"),
)
OUTPUT = (
    *("gen_ai.tool.call.result", "tool_response", "gcp.vertex.agent.tool_response"),
    *("ai.toolCall.result", "ai.toolCall.output", "final_result"),
    *("output.value", "traceloop.entity.output", "ai.response.text", "ai.response.object"),
    *("mlflow.spanOutputs", "langfuse.observation.output", "lmnr.span.output", "gen_ai.completion"),
)
ERROR_FLAGS = {"gen_ai.tool.status": "error", "langfuse.observation.level": "ERROR"}

MESSAGES = {
    "system": "gen_ai.system_instructions",
    "input": "gen_ai.input.messages",
    "output": "gen_ai.output.messages",
}
FLAT_MESSAGES = ("llm.input_messages.", "llm.output_messages.", "gen_ai.prompt.", "gen_ai.completion.")
REQUEST = ("ai.prompt.messages", "gcp.vertex.agent.llm_request", *INPUT)
RESPONSE = ("gcp.vertex.agent.llm_response", *OUTPUT)
DEFINITIONS = ("gen_ai.tool.definitions", "ai.prompt.tools", "mlflow.chat.tools")

USAGE_OBJECTS = ("langfuse.observation.usage_details", "mlflow.chat.tokenUsage")
USAGE = {
    "input_tokens": (
        *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens"),
    ),
    "output_tokens": (
        *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens"),
    ),
    "cached_tokens": (
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        *("llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens"),
    ),
}
