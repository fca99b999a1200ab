"""Weight files: our format, conversion from other formats, and the published download."""
