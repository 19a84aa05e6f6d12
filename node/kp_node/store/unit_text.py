"""The text by which a unit is found. System prompts are left out, since every run of an agent shares one."""

from kp_proto.units import ReasoningTrace, ToolCallPattern, Unit

_GIST_LENGTH = 1000


def gist(unit: Unit) -> str:
    """What a unit is about, for the encoder: what was asked and done, but not what tools returned."""
    if isinstance(unit, ReasoningTrace):
        tools = dict.fromkeys(step.tool.name for step in unit.steps if step.tool)
        said = (
            step.content
            for step in unit.steps
            if step.content and (step.x_role == "user" or (step.type == "thought" and not step.x_role))
        )
        parts = [unit.task.objective, *(name.replace("_", " ") for name in tools), *said]
    elif isinstance(unit, ToolCallPattern):
        parts = [unit.name, unit.description, *unit.trigger_conditions.task_types]
    else:
        parts = [unit.name, *(node.instruction for node in unit.decision_tree)]
    return " ".join(dict.fromkeys(part[:_GIST_LENGTH] for part in parts))[:_GIST_LENGTH]


def all_text(unit: Unit) -> list[str]:
    if not isinstance(unit, ReasoningTrace):
        return _values(unit.model_dump(exclude={"context", "type", "id", "metadata", "performance"}))
    texts = [unit.task.objective, unit.outcome.result_summary]
    for step in unit.steps:
        if step.content and step.x_role != "system":
            texts.append(step.content)
        if step.tool:
            texts.append(step.tool.name)
        if step.input:
            texts.extend(_values(step.input))
        if step.output_summary:
            texts.append(step.output_summary)
    if unit.knowledge_graph_delta:
        texts.extend(_values(unit.knowledge_graph_delta.model_dump()))
    return texts


def _values(value: object) -> list[str]:
    found, waiting = [], [value]
    for item in waiting:
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, dict):
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
        elif item is not None:
            found.append(str(item))
    return found
