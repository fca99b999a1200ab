"""The ranges and defaults of the desk's settings, for the command and the nodes to show."""

FPS = (0.01, 120.0)
SMOOTHING = (0.0, 4.0)
DRIFT = (0.0, 120.0)
USUAL_SMOOTHING = 0.5

PLACEHOLDER = "{sounds}"
PHRASES = 3  # in a prompt, by default
