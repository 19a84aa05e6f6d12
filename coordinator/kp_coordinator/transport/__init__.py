"""The two ports that members dial: gRPC, and Flower's Fleet API."""
