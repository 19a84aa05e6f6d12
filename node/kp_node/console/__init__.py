"""The operator's console: pages drawn on the server, with no script and nothing from outside."""
