"""Stable Diffusion 1.x through diffusers. The ComfyUI nodes import nothing from here."""
