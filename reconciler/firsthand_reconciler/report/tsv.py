"""Tab-separated rows that a spreadsheet reads as text."""

import re
from collections.abc import Iterable

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
# A leading quote counts, because an importer strips it and then looks for a formula. Spreadsheets in
# Japanese and Chinese locales also obey the full-width signs.
_FORMULA = re.compile(r"""\s*[-=+@"'＝＋－＠]""")


def tsv_row(cells: Iterable[object]) -> str:
    """To undo: drop a cell's leading apostrophe, then its backslash escapes."""
    texts = (("" if cell is None else str(cell)).translate(_ESCAPES) for cell in cells)
    return "\t".join(f"'{text}" if _FORMULA.match(text) else text for text in texts)
