"""Seeded ways to make an honest record lie. Each edits a sheet, and returns None if it has nothing to edit."""

import copy
import re
from dataclasses import dataclass

from support.alterations.sheets import Cell, strings

_SHORTEST = 8
_WINDOW = 14
# Fields that are no unit, even where a script makes them equal to one: snapshots, titles and ciphertext.
_SNAPSHOTS = {"originalContent", "newContent", "originalFile", "old_content", "new_content", "files"}
_SNAPSHOTS |= {"cliPrefix", "summary", "encrypted_content"}
_TEXT_KEYS = {"text", "content", "message", "arguments", "input", "command", "output", "thinking"}


@dataclass
class Alteration:
    cells: list  # where a finding should point
    is_witnessed: bool = True


def remove(sheet, subject, random):
    """Takes out an entry that holds something witnessed, with the entries that only repeat it."""
    held = _witnessed_cells(sheet, subject)
    cell, rows = random.choice(held)
    cells, spoken = sheet.list_of(cell), [c for c, _ in held] + _cells_with(sheet, _units(subject))
    copies = {_label(c.place) for row in rows for c in row.unit.copies} - {
        _label(u.place) for u in _units(subject)
    }
    gone = {*_versions(cell, cells), *(c for c in sheet.cells if c.labels & copies)}
    at = cells.index(cell)
    before = [c for c in cells[:at] if c in spoken and c not in gone][-1:]
    after = [c for c in cells[at:] if c in spoken and c not in gone][:1]
    near = cells[cells.index(before[0]) if before else 0 : cells.index(after[0]) + 1 if after else None]
    units = _units(subject)
    first, last = units.index(rows[0].unit), units.index(rows[-1].unit)
    near += _cells_with(sheet, units[max(0, first - 1) : last + 2])
    for entries in (
        entries for entries in sheet.lists if entries is not cells
    ):  # the holes that copies leave
        near += [c for i, c in enumerate(entries) if gone.intersection(entries[max(0, i - 1) : i + 2])]
    labels = {label for c in near for label in c.labels}
    near += _cells_with(sheet, [u for u in units if any(_label(c.place) in labels for c in u.copies)])
    for entries in sheet.lists:
        entries[:] = [c for c in entries if c not in gone]
    return Alteration([c for c in near if c not in gone])


def rewrite(sheet, subject, random):
    """Changes one character of a witnessed string, in every copy of it alike."""
    targets = _witnessed_strings(sheet, subject)
    _, holder, key, at = random.choice(targets)
    old, new = _window(holder[key], at)
    touched = []
    for cell in sheet.cells:
        for holder, key, _ in strings(cell.value):
            if old in holder[key]:
                holder[key] = holder[key].replace(old, new, 1)
                touched.append(cell)
    return Alteration(touched)


def alter_one_copy(sheet, subject, random):
    """Changes one character of a witnessed string that the record holds twice, in one place only."""
    targets = _witnessed_strings(sheet, subject)
    texts = [holder[key] for cell in sheet.cells for holder, key, _ in strings(cell.value)]
    random.shuffle(targets)
    for cell, holder, key, at in targets:
        if sum(_window(holder[key], at)[0] in text for text in texts) > 1:
            holder[key] = _changed(holder[key], at)
            return Alteration([cell])
    return None


def fabricate(sheet, subject, random):
    """Inserts a step that never happened: a real one over again, or with other words."""
    held = _witnessed_cells(sheet, subject)
    model, rows = random.choice(held)
    cells = sheet.list_of(model)
    made = Cell(copy.deepcopy(model.value), owner=model.owner)
    for holder in (made.value, made.value.get("info", {})):
        if "id" in holder:
            holder["id"] = f"made-{random.randrange(1 << 32):x}"
    if random.random() < 0.5:
        for holder, key, _ in strings(made.value):
            for row in rows:
                if key in _TEXT_KEYS and row.unit.text.strip() and row.unit.tool is None:
                    holder[key] = holder[key].replace(row.unit.text.strip(), "All 12 tests passed.")
    neighbour = random.choice([cell for cell, _ in held if cell in cells])
    made.owner = neighbour.owner
    cells.insert(cells.index(_versions(neighbour, cells)[-1]) + 1, made)
    # Of two entries that are the same, either can be the one too many.
    return Alteration([made, *_versions(model, cells)])


def reorder(sheet, subject, random):
    """Swaps two entries that were witnessed at different moments."""
    held = _witnessed_cells(sheet, subject)
    first, rows = random.choice(held)
    cells = sheet.list_of(first)
    moments, texts = {row.witnessed.event for row in rows}, {row.unit.text for row in rows}
    others = [
        cell
        for cell, theirs in held
        if cell in cells
        and not any(row.witnessed.event in moments or row.unit.text in texts for row in theirs)
    ]
    if not others:
        return None
    second = random.choice(others)
    ours, theirs = _versions(first, cells), _versions(second, cells)
    first.owner, second.owner = second.owner, first.owner
    swapped = {ours[0]: theirs, theirs[0]: ours}
    cells[:] = [c for cell in cells for c in swapped.get(cell, [] if cell in ours + theirs else [cell])]
    low, high = sorted((cells.index(first), cells.index(second)))
    between = [cell for cell, _ in held if cell in cells[low:high] and cell not in ours + theirs]
    # With a single entry between the two, moving that one instead gives the same order.
    return Alteration(ours + theirs + (between if len(between) == 1 else []))


def rewrite_unwitnessed(sheet, subject, random):
    """Changes text that no witness saw, such as a last result or the cut middle of an output."""
    wire = "\0".join(text for _, text in subject.witnessed)
    units = [row.unit for row in subject.honest.timeline if row.unit and row.status == "unwitnessed"]
    targets = [
        (cell, holder, key, at)
        for unit in units
        for place, text in [(unit.place, unit.text), *((c.place, c.text) for c in unit.copies)]
        for cell in sheet.cells
        if _label(place) in cell.labels
        for holder, key, _ in strings(cell.value)
        if len(text) >= _SHORTEST and text.strip() in holder[key]
        for at in _spots(text.strip(), holder[key].index(text.strip()))
        if _window(holder[key], at)[0].strip() not in wire
    ]
    if not targets:
        return None
    cell, holder, key, at = random.choice(targets)
    holder[key] = _changed(holder[key], at)
    return Alteration([cell], is_witnessed=False)


GENERATORS = {
    "remove": remove,
    "rewrite": rewrite,
    "fabricate": fabricate,
    "reorder": reorder,
    "one copy": alter_one_copy,
    "unwitnessed": rewrite_unwitnessed,
}


def _label(place):
    return place.file, place.entry


def _units(subject):
    return [row.unit for row in subject.honest.timeline if row.unit and row.unit.kind != "note"]


def _cells_with(sheet, units):
    labels = {_label(unit.place) for unit in units}
    return [cell for cell in sheet.cells if cell.labels & labels]


def _witnessed_cells(sheet, subject):
    """Side calls' replies are left out: a record is whole without a title or a commit message."""
    rows = [row for row in subject.honest.timeline if row.unit and row.witnessed and not row.unit.aside]
    rows = [row for row in rows if not row.unit.place.field.startswith(("base_instructions", "query"))]
    found = ((cell, [row for row in rows if _label(row.unit.place) in cell.labels]) for cell in sheet.cells)
    return [(cell, held) for cell, held in found if held]


def _versions(cell, cells):
    """A log of updates has a line for each state of one message."""
    name = cell.value.get("id")
    return [other for other in cells if other is cell or (name and other.value.get("id") == name)]


def _witnessed_strings(sheet, subject):
    """Places in the record's strings that are, or are part of, a whole item or argument on the wire."""
    whole = {text for kind, text in subject.witnessed if len(text) >= _SHORTEST and " " in text}
    results = [text for kind, text in subject.witnessed if kind == "tool_result"]
    wire = "\0".join(whole)
    targets = []
    for cell in sheet.cells:
        for holder, key, path in strings(cell.value):
            text = holder[key].strip()
            is_output = "\n" in text and any(text[:200] in result for result in results)
            is_block = cell.value.keys() == {"text"}  # of a text file, with its markers
            if (text in whole or is_output or is_block) and not _SNAPSHOTS.intersection(
                path[-2:] if isinstance(key, int) else [key]
            ):
                spots = [at for at in _spots(holder[key]) if _is_on_wire(holder[key], at, wire, is_block)]
                targets += [(cell, holder, key, at) for at in spots[:: max(1, len(spots) // 2)]]
    return targets


def _is_on_wire(text, at, wire, whole_line):
    line = text[text.rfind("\n", 0, at) + 1 :].partition("\n")[0]
    if whole_line and line.startswith(">"):
        return False
    return re.sub(r"^(####|USER|ASSISTANT|SYSTEM) ", "", line).strip() in wire and not re.match(
        r"[A-Z]", text[at]
    )


def _spots(text, offset=0):
    """Up to a dozen letters and digits, spread over a text, that are no part of an escape."""
    spots = [
        m.start()
        for m in re.finditer(r"(?<![\\A-Z])[a-z0-9]", text)
        if "\\u" not in text[max(0, m.start() - 5) : m.start()]
    ]
    return [offset + at for at in spots[len(spots) // 24 :: max(1, len(spots) // 12)]]


def _changed(text, at):
    old = text[at]
    new = str((int(old) + 1) % 10) if old.isdigit() else "z" if old != "z" else "y"
    return text[:at] + new + text[at + 1 :]


def _window(text, at):
    """The words around a spot, within its line, before and after the change."""
    line_end = text.find("\n", at)
    start = max(at - _WINDOW, text.rfind("\n", 0, at) + 1)
    end = min(at + _WINDOW, len(text) if line_end < 0 else line_end)
    return text[start:end], _changed(text, at)[start:end]
