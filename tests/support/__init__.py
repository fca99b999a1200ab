"""Stand-in weights, a real ComfyUI and a loopback hub, for the tests and the benchmarks."""
