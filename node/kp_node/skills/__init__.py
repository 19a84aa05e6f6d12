"""Skills from the operator's files and from agents, and their tools."""
