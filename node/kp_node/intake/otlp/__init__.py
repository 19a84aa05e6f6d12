"""OpenTelemetry spans as ReasoningTraces. Nothing here touches a file, a socket or the database."""
