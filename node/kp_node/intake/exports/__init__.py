"""The exports of tracing services, each read as the spans that it stands for."""
