"""The gRPC services. Every connection has mutual TLS, and every call is checked against the database."""
