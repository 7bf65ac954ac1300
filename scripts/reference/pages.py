"""The generated pages, by name."""

from pathlib import Path

from scripts.reference import commands, harnesses, rules

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
_NOTE = "<!-- `make reference` writes this page from the code. -->"


def pages() -> dict[str, str]:
    """Each page's whole text."""
    blocks = {"commands.md": commands.page(), "harnesses.md": harnesses.page(), "rules.md": rules.page()}
    return {name: "\n\n".join([_NOTE, *filter(None, each)]) + "\n" for name, each in blocks.items()}
