"""Where the tests run the models: the CPU, unless MACS_TEST_DEVICE is `cuda`."""

import os

DEVICE = os.environ.get("MACS_TEST_DEVICE", "cpu")
ON_CPU = DEVICE == "cpu"
TRAINING_FLAGS = ["--cpu"] if ON_CPU else []
