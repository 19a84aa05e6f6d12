"""What the organisation's own agents call: the HTTP API, OTLP and MCP."""
