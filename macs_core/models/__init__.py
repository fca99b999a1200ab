"""The networks. Every size comes from a config, so small and full models share this code."""
