"""A required precision, and the labelled sample of traffic that it may be measured on."""

from everken.store.log import Log
from everken.store.rows import Rows
from everken.store.tables import Content, Tables


def requirement_of(tables: Tables) -> tuple[float, Rows] | None:
    """The sample is in digest order, as the model's encoder sees it. It lacks what a class now
    holds, which is no fair test, and any photo that was gone when the model was tuned."""
    if (required := tables.part("requirement")) is None:
        return None
    items = [(label, one) for label, one in _items(tables) if one.tuned or not tables.is_tuned]
    held = {member.content.digest for member in tables.members_with(c.digest for _, c in items)}
    fair = [(label, one) for label, one in items if one.digest not in held]
    return required["precision"], _rows(tables, fair, tables.is_tuned)


def traffic(tables: Tables, tuned: bool = False) -> Rows:
    """The whole sample, as the untuned encoder made it, or what the tuned one has made of it."""
    return _rows(tables, [item for item in _items(tables) if item[1].tuned or not tuned], tuned)


def _items(tables: Tables) -> list[tuple[str, Content]]:
    places = Log(tables).traffic() if tables.part("requirement") else []
    contents = tables.contents(content for _, content in places)
    items = {(contents[c].digest, tables.classes[id_].label): contents[c] for id_, c in places}
    return [(label, items[digest, label]) for digest, label in sorted(items)]


def _rows(tables: Tables, items: list[tuple[str, Content]], tuned: bool) -> Rows:
    contents = tables.with_windows([content for _, content in items], tuned)
    return Rows.of(map(Content.row, contents, (label for label, _ in items)))
