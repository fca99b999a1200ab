"""The miniature that ships in the package: a demonstration, used only when it is asked for."""

from pathlib import Path

NAME = "mini"
FOLDER = Path(__file__).with_name("miniature")
SOUNDS = (
    "baby cry",
    "chainsaw",
    "clock tick",
    "dog bark",
    "fire crackling",
    "helicopter",
    "person sneeze",
    "rain",
    "rooster",
    "sea waves",
)
NOTICE = f"The miniature is a demonstration. It knows only these ten sounds: {', '.join(SOUNDS)}."
