"""Named, versioned models. Each version is a file in the data folder and a row in the database."""

import asyncio
import json
import secrets
import time
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...events.errors import no_such
from ...events.files import replacing
from ...models.model import Model, load_model
from ..errors import NotFound
from .database import Database
from .writer import Writer

#: Models kept in memory, besides those of active menus.
_LOADED = 16


@dataclass(frozen=True, eq=False)
class Version:
    name: str
    version: int
    file: Path
    card: dict[str, Any]
    created: float

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    def describe(self) -> dict[str, Any]:
        own = {
            "name": self.name,
            "version": self.version,
            "created": datetime.fromtimestamp(self.created, UTC).isoformat(),
        }
        return own | self.card | own


class Registry:
    """Callers take turns to change it."""

    def __init__(self, database: Database, writer: Writer) -> None:
        self._writer, self._folder = writer, database.folder / "models"
        self._folder.mkdir(exist_ok=True)
        self._versions: dict[str, dict[int, Version]] = {}
        self._last: dict[str, int] = {}
        #: By reference, every version there has been. Past menus may still use the deleted ones.
        self.ever: dict[str, Version] = {}
        self._loaded: OrderedDict[Version, Model] = OrderedDict()
        with database.reading() as connection:
            for name, number, file, card, created, deleted in connection.execute(
                "SELECT * FROM models ORDER BY version"
            ):
                self._last[name] = number
                version = self.ever[f"{name}@{number}"] = Version(
                    name, number, self._folder / file, json.loads(card), created
                )
                if not deleted:
                    self._versions.setdefault(name, {})[number] = version

    def all(self) -> list[list[Version]]:
        return [list(versions.values()) for _, versions in sorted(self._versions.items())]

    def matching(self, reference: str) -> list[Version]:
        """The version that `name@version` means, or every version of `name`, oldest first."""
        name, pinned, number = reference.partition("@")
        if not (versions := self._versions.get(name)):
            raise NotFound(no_such("model", name, self._versions))
        if not pinned:
            return list(versions.values())
        if not number.isdecimal() or len(number) > 18 or int(number) not in versions:
            raise NotFound(f'model "{name}" has no version {number:.20}; its newest is {max(versions)}')
        return [versions[int(number)]]

    def find(self, reference: str) -> Version:
        return self.matching(reference)[-1]

    async def load(self, version: Version) -> Model:
        if (model := self._loaded.get(version)) is None:
            try:
                model = self._loaded[version] = await asyncio.to_thread(_ready, version.file)
            except FileNotFoundError:
                raise NotFound(f"the file of model {version.reference} is gone") from None
            if len(self._loaded) > _LOADED:
                self._loaded.popitem(last=False)
        self._loaded.move_to_end(version)
        return model

    async def add(self, name: str, data: bytes) -> Version:
        """Store a model file as the next version of a name."""
        file = self._folder / f"{secrets.token_hex(12)}.sieve"
        card = await asyncio.to_thread(_save, data, file)
        version = Version(name, self._last.get(name, 0) + 1, file, card, time.time())
        row = name, version.version, file.name, json.dumps(card), version.created
        await self._writer.write(("INSERT INTO models VALUES (?, ?, ?, ?, ?, 0)", row))
        self._last[name], self.ever[version.reference] = version.version, version
        self._versions.setdefault(name, {})[version.version] = version
        return version

    async def delete(self, versions: list[Version], in_history: set[str]) -> None:
        """Remove versions. The files of those that a past menu used stay."""
        update = "UPDATE models SET deleted = 1 WHERE name = ? AND version = ?"
        await self._writer.write(*((update, (version.name, version.version)) for version in versions))
        for version in versions:
            del self._versions[version.name][version.version]
            if not self._versions[version.name]:
                del self._versions[version.name]
            self._loaded.pop(version, None)
            if version.reference not in in_history:
                version.file.unlink(missing_ok=True)


def _ready(file: Path) -> Model:
    model = load_model(file)
    model.cost()
    return model


def _save(data: bytes, file: Path) -> dict[str, Any]:
    model = Model.from_bytes(data)
    with replacing(file) as sink:
        sink.write(data)
    return dict(model.card)
