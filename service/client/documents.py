"""The client's calls that carry no events, models or menus of the caller's. They load neither pyarrow nor Numba."""

from typing import Any

from ...models.cards import announce
from .transport import Transport


class Documents(Transport):
    def triggers(self) -> list[dict[str, Any]]:
        """Each trigger's active menu, with its `name`."""
        return list(self._call("GET", "triggers", None).json())

    def menu(self, name: str) -> dict[str, Any]:
        return self._json("GET", "triggers", name)

    def history(self, name: str) -> list[dict[str, Any]]:
        """Every menu that a trigger has had, oldest first."""
        return list(self._call("GET", "triggers", name, "/history").json())

    def rollback(self, name: str, to: int | None = None) -> dict[str, Any]:
        """Activate a version from the history again; by default, the one before."""
        return self._json("POST", "triggers", name, "/rollback", params={"to": to})

    def replay(self, name: str) -> dict[str, Any]:
        """Put the error stream to the active menu."""
        return self._json("POST", "triggers", name, "/replay", timeout=None)

    def archive(self, name: str) -> None:
        """Move every event stored so far to the Parquet archive now."""
        self._call("POST", "triggers", name, "/archive", repeatable=True, timeout=None)

    def models(self) -> list[dict[str, Any]]:
        """Each model's name, kind and versions."""
        return list(self._call("GET", "models", None).json())

    def card(self, name: str) -> dict[str, Any]:
        return self._json("GET", "models", name)

    def report(self, name: str) -> str:
        """A model's report, as the text of an HTML file."""
        return self._call("GET", "models", name, "/report").text

    def job(self, job_id: str) -> dict[str, Any]:
        """A training's `status`, `stage` and `progress`, and in the end its `model` or `error`."""
        return self._json("GET", "jobs", job_id)

    def cancel(self, job_id: str) -> dict[str, Any]:
        return self._json("DELETE", "jobs", job_id)

    def rates(self, name: str, window: float | None = None) -> dict[str, Any]:
        """Counts and rates since the trigger was created, or over the last `window` seconds."""
        return self._json("GET", "triggers", name, "/rates", params={"window": window})

    def rate_history(self, name: str, window: float | None = None, step: float | None = None) -> list[dict[str, Any]]:
        """The counts of each step of `step` seconds, oldest first."""
        params = {"window": window, "step": step}
        return list(self._call("GET", "triggers", name, "/rates/history", params=params).json())

    def thresholds(self, name: str, window: float | None = None) -> list[dict[str, Any]]:
        """The thresholds of the paths with a rank, over time."""
        return list(self._call("GET", "triggers", name, "/thresholds", params={"window": window}).json())

    def efficiency(
        self, name: str, window: float | None = None, *, menu: str | None = None, positive: object = None
    ) -> dict[str, Any]:
        """Each path's precision, and its efficiency on the whole stream, from the labels."""
        params = {"window": window, "menu": menu, "positive": None if positive is None else str(positive)}
        return self._json("GET", "triggers", name, "/efficiency", params=params, timeout=None)

    def retrain(self, name: str, model: str | None = None, **options: Any) -> dict[str, Any]:
        """Train a new version of a trigger's model on its labelled events, and return the card. It is not activated."""
        card = self._json("POST", "triggers", name, "/retrain", params={"model": model} | options, timeout=None)
        announce(card)
        return card

    def drift(self, name: str, step: float | None = None) -> dict[str, Any]:
        """The stream against each model's training events, and each path against its usual share."""
        return self._json("GET", "triggers", name, "/drift", params={"step": step})

    def cluster(self) -> dict[str, Any]:
        """With Kafka: each trigger's workers, and how far they and the service are behind."""
        return self._json("GET", "cluster", None)
