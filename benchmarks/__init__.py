"""Measurements of the product. README.md in this folder lists them."""

import os

import kp_runtime.telemetry  # noqa: F401

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
