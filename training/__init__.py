"""Trains and evaluates MACS: `python -m training --help`. It needs no ComfyUI."""
