"""Stage 2: the adapter learns to steer a frozen Stable Diffusion."""
