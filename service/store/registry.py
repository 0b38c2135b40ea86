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
from .folders import MODELS, make_private
from .schema import MODELS_IN_HISTORY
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
        created = datetime.fromtimestamp(self.created, UTC).isoformat()
        own = {"name": self.name, "version": self.version, "created": created}
        return own | self.card | own


class Registry:
    """Callers take turns to change it."""

    def __init__(self, database: Database, writer: Writer) -> None:
        self._database = database
        self._writer = writer
        self._folder = database.folder / MODELS
        self._folder.mkdir(0o700, exist_ok=True)
        self._versions: dict[str, dict[int, Version]] = {}
        #: By name, the last version number given out.
        self._last: dict[str, int] = {}
        #: By reference, every version there has been. Past menus may still use the deleted ones.
        self.ever: dict[str, Version] = {}
        self._loaded: OrderedDict[Version, Model] = OrderedDict()
        with database.reading() as connection:
            rows = connection.execute("SELECT * FROM models ORDER BY version").fetchall()
        for name, number, file, card, created, deleted in rows:
            make_private(self._folder / file)
            self._enter(Version(name, number, self._folder / file, json.loads(card), created), deleted)

    def _enter(self, version: Version, deleted: bool = False) -> None:
        self._last[version.name] = version.version
        self.ever[version.reference] = version
        if not deleted:
            self._versions.setdefault(version.name, {})[version.version] = version

    def all(self) -> list[list[Version]]:
        return [list(versions.values()) for _, versions in sorted(self._versions.items())]

    def matching(self, reference: str) -> list[Version]:
        """The version that `name@version` means, or every version of `name`, oldest first."""
        name, pinned, number = reference.partition("@")
        versions = self._versions.get(name)
        if not versions:
            raise NotFound(no_such("model", name, self._versions))
        if not pinned:
            return list(versions.values())
        if not number.isdecimal() or len(number) > 18 or int(number) not in versions:
            raise NotFound(f'model "{name}" has no version {number:.20}; its newest is {max(versions)}')
        return [versions[int(number)]]

    def find(self, reference: str) -> Version:
        return self.matching(reference)[-1]

    async def load(self, version: Version) -> Model:
        model = self._loaded.get(version)
        if model is None:
            try:
                model = self._loaded[version] = await asyncio.to_thread(_load, version.file)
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
        self._enter(version)
        return version

    async def delete(self, versions: list[Version]) -> None:
        """Remove versions. The files of those that a past menu used stay."""
        update = "UPDATE models SET deleted = 1 WHERE name = ? AND version = ?"
        await self._writer.write(*((update, (version.name, version.version)) for version in versions))
        for version in versions:
            del self._versions[version.name][version.version]
            if not self._versions[version.name]:
                del self._versions[version.name]
            self._loaded.pop(version, None)
        await asyncio.to_thread(self._remove_files, versions)

    def _remove_files(self, versions: list[Version]) -> None:
        with self._database.reading() as connection:
            in_history = {reference for (reference,) in connection.execute(MODELS_IN_HISTORY)}
        for version in versions:
            if version.reference not in in_history:
                version.file.unlink(missing_ok=True)


def _load(file: Path) -> Model:
    model = load_model(file)
    model.cost()  # It is measured at the first call, which must not fall to the event loop.
    return model


def _save(data: bytes, file: Path) -> dict[str, Any]:
    model = Model.from_bytes(data)
    with replacing(file, 0o600) as sink:
        sink.write(data)
    return dict(model.card)
