"""Stage 1: the separator learns from mixtures of mixtures."""
