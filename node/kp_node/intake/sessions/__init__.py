"""The session files of coding agents, which grow by a line for each event."""
