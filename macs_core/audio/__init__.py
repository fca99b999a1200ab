"""Recordings: decoding, mixing down, windows and stems."""
