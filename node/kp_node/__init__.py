"""The node: keeps an organisation's traces, and lets out only what their privacy level allows."""
