"""Markdown's tables and lists of names."""

from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return (
        "\n".join(["| " + " | ".join(headings) + " |", "|---" * len(headings) + "|", *lines]) if lines else ""
    )


def names(texts: Iterable[str]) -> str:
    """Each as code, and each once."""
    return ", ".join(f"`{text}`" for text in dict.fromkeys(texts))
