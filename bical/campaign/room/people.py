"""The lead and the readers, and the tokens of their links and cookies, which are stored hashed."""

import hashlib
import re
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bical.campaign.ledger import LEAD
from bical.campaign.room.queue import take_back
from bical.campaign.room.state import NotFoundError, Room
from bical.errors import BicalError

LINK, COOKIE = "link", "cookie"
COOKIE_SECONDS = 30 * 24 * 3600
MAX_NAME, MAX_READERS = 60, 1000


@dataclass(frozen=True)
class Person:
    key: str
    """Stands for the person in addresses. It is no secret."""
    name: str
    revoked: bool = False

    @property
    def is_lead(self) -> bool:
        return self.name == LEAD


def everyone(room: Room) -> list[Person]:
    rows = room.database.run("SELECT key, name, revoked FROM people ORDER BY rowid")
    return [Person(key, name, bool(revoked)) for key, name, revoked in rows]


def with_key(room: Room, key: str) -> Person:
    for person in everyone(room):
        if person.key == key:
            return person
    raise NotFoundError


def reader_names(listed: str) -> list[str]:
    """Split and check a list of names. Semicolons separate them if it has any, or else commas."""
    if ";" not in listed and any(word.isupper() for word in re.findall(r",\s+(\w)", listed)):
        raise BicalError(
            f"{listed!r} could be one reader's name, or several. Put a semicolon after each name, "
            "as in 'Smith, John;' or 'Ann; Bob'."
        )
    parts = listed.split(";" if ";" in listed else ",")
    names = [" ".join(name.split()) for name in parts if name.strip()]
    for name in names:
        if len(name) > MAX_NAME or not name.isprintable():
            raise BicalError(f"A reader's name can have up to {MAX_NAME} printable characters.")
        if name.casefold() in (LEAD, "the data"):
            raise BicalError(f"The name {name!r} has a meaning here. Give the reader another.")
    if len({name.casefold() for name in names}) < len(names):
        raise BicalError("Two of the readers have the same name. Give each their own.")
    return names


def _find_or_add(room: Room, name: str) -> Person:
    """The person of this name, in any letter case. One who was revoked stays so."""
    with room.database.transaction():
        known = everyone(room)
        for person in known:
            if person.name.casefold() == name.casefold():
                return person
        if len(known) > MAX_READERS:
            raise BicalError(f"A reading room can have {MAX_READERS:,} readers.")
        person = Person(secrets.token_hex(6), name)
        room.database.run("INSERT INTO people (key, name) VALUES (?, ?)", person.key, name)
    return person


def add_readers(room: Room, listed: str) -> dict[str, str]:
    """Add readers whose names are separated by semicolons. Return each link's token by name."""
    if not (names := reader_names(f"{listed};")):
        raise BicalError("Give the reader's name.")
    with room.database.transaction():
        known = {person.name.casefold() for person in everyone(room)}
        if taken := [name for name in names if name.casefold() in known]:
            raise BicalError(f"There is a reader {taken[0]!r} already. Give them a new link.")
        return {name: issue_link(room, _find_or_add(room, name)) for name in names}


def opening_links(room: Room, readers: Sequence[str], replace: bool) -> dict[str, str | None]:
    """Return a link's token for the lead and each of `readers`, or None for one who is revoked.

    Earlier links cannot be shown again, so these are further ones. With `replace`, every earlier
    link stops working, and the readers who are not named get a new one too.
    """
    with room.database.transaction():
        named = [_find_or_add(room, name) for name in (LEAD, *readers)]
        others = [p for p in everyone(room) if replace and not (p in named or p.revoked)]
        return {
            person.name: None if person.revoked else issue_link(room, person, replace)
            for person in (*named, *others)
        }


def issue_link(room: Room, person: Person, replace: bool = False) -> str:
    """Return a new link's token. With `replace`, earlier links and cookies stop working."""
    with room.database.transaction():
        if replace:
            room.database.run("DELETE FROM tokens WHERE person = ?", person.key)
        room.database.run("UPDATE people SET revoked = 0 WHERE key = ?", person.key)
        return _issue(room, person, LINK, None)


def revoke(room: Room, person: Person) -> None:
    """Shut a reader out at once, and return their open study. Their reports stay."""
    if person.is_lead:
        raise BicalError("The lead cannot be revoked.")
    with room.database.transaction():
        room.database.run("DELETE FROM tokens WHERE person = ?", person.key)
        room.database.run("UPDATE people SET revoked = 1 WHERE key = ?", person.key)
        take_back(room, person.name)


def exchange(room: Room, token: str) -> tuple[Person, str] | None:
    """The owner of a link and a new cookie for them, if the link is valid."""
    with room.database.transaction():
        room.database.run("DELETE FROM tokens WHERE expires < ?", time.time())
        for person in owners(room, [token], LINK):
            return person, _issue(room, person, COOKIE, time.time() + COOKIE_SECONDS)
    return None


def owners(room: Room, tokens: Iterable[str], kind: str = COOKIE) -> list[Person]:
    """The people whose valid tokens are among these."""
    query = (
        "SELECT key, name FROM tokens JOIN people ON key = person "
        "WHERE hash = ? AND kind = ? AND (expires IS NULL OR expires > ?)"
    )
    rows = (room.database.run(query, _hash(token), kind, time.time()) for token in tokens)
    return [Person(*row) for found in rows for row in found]


def _issue(room: Room, person: Person, kind: str, expires: float | None) -> str:
    # Letters and digits only, because a mail program can leave a last - or _ out of a link.
    token = secrets.token_hex(20)
    room.database.run(
        "INSERT INTO tokens VALUES (?, ?, ?, ?)", _hash(token), person.key, kind, expires
    )
    return token


def _hash(token: str) -> str:
    """A token has 160 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
