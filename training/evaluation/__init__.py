"""The paper's metrics, for adapters and separators."""
