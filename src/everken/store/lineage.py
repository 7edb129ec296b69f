"""Whether one model is an earlier state of another, as its backup is."""

from typing import Any

from everken.store.tables import Tables

# Each begins with its change's id. Times and messages are left out, so a rerun is the same model.
_DEEDS = (
    "SELECT id, kind, undoes FROM changes",
    """SELECT change, action, steps.class, former, coalesce(digest, text)
    FROM steps LEFT JOIN contents ON contents.id = content""",
    "SELECT change, name, value FROM parts",
)


def is_earlier_state(old: Tables, new: Tables) -> bool:
    """Whether `new` holds all that was done to `old`, apart from what it has since forgotten."""
    same = old.settings.get("revision", "") == new.settings.get("revision")
    if same or old.published or new.published:  # a published model has its source's revision
        return same and old.published == new.published
    for one in old.classes.values():
        if (now := new.classes.get(one.id)) and now.label not in (None, one.label):
            return False
    then, since = _deeds(old), _deeds(new)
    last = max((deed[0] for deed in then), default=0)
    if any(0 < deed[0] <= last for deed in since - then):
        return False
    if then <= since:
        return True
    # A tuning erases the one before it.
    forgot = any(deed[0] > last and deed[1] in ("forget", "tuning") for deed in since)
    identity = new.settings.get("identity")
    # Models from before there were identities are told apart by their examples.
    related = identity or any(isinstance(deed[-1], bytes) for deed in then & since)
    return bool(forgot and related and identity == old.settings.get("identity"))


def _deeds(tables: Tables) -> set[tuple[Any, ...]]:
    return {row for query in _DEEDS for row in tables.records.connection.execute(query)}
