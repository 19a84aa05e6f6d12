"""A whole federation on loopback, made of the same programs as a deployment."""
