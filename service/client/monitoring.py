"""The client's calls for watching a trigger."""

from typing import Any

from ...events import sources
from ...events.dialect import Dialect
from ...filters.keys import label_hints
from .transport import Transport, bodies

_EXAMPLES = 20


class Monitoring(Transport):
    def rates(self, name: str, window: float | None = None) -> dict[str, Any]:
        """Counts and rates since the trigger was created, or over the last `window` seconds."""
        return self._json("GET", "triggers", name, "/rates", params={"window": window})

    def rate_history(self, name: str, window: float | None = None, step: float | None = None) -> list[dict[str, Any]]:
        """The counts of each step of `step` seconds, oldest first."""
        return list(
            self._call("GET", "triggers", name, "/rates/history", params={"window": window, "step": step}).json()
        )

    def thresholds(self, name: str, window: float | None = None) -> list[dict[str, Any]]:
        """The thresholds of the paths with a rank, over time."""
        return list(self._call("GET", "triggers", name, "/thresholds", params={"window": window}).json())

    def label(
        self,
        name: str,
        labels: sources.Source,
        *,
        label: str | None = None,
        positive: object = None,
        random: bool = False,
        **dialect: Any,
    ) -> dict[str, Any]:
        """Label kept events from a table, or files, of the menu's ids and a column `label`.

        `random` says that the events were chosen at random, so that they may stand for those without a label.
        Text files take the options `delimiter`, `decimal` and `header`.
        """
        ids = [] if sources.is_table(labels) else self._json("GET", "triggers", name).get("id", [])
        params = {"label": label, "positive": None if positive is None else str(positive), "random": random}
        total: dict[str, Any] = {"received": 0, "labelled": 0, "unknown": 0, "unknown_ids": []}
        for body in bodies(sources.batches(labels, label_hints(ids, label).using(Dialect.of(**dialect)))):
            answer = self._json(
                "POST", "triggers", name, "/labels", params=params, timeout=None, repeatable=True, **body
            )
            total = {key: value + answer[key] for key, value in total.items()}
        return total | {"unknown_ids": total["unknown_ids"][:_EXAMPLES]}

    def efficiency(
        self, name: str, window: float | None = None, *, menu: str | None = None, positive: object = None
    ) -> dict[str, Any]:
        """Each path's precision, and its efficiency on the whole stream, from the labels."""
        params = {"window": window, "menu": menu, "positive": None if positive is None else str(positive)}
        return self._json("GET", "triggers", name, "/efficiency", params=params, timeout=None)

    def retrain(self, name: str, model: str | None = None, **options: Any) -> dict[str, Any]:
        """Train a new version of a trigger's model on its labelled events, and return the card. It is not activated."""
        from ...models.training.train import announce

        card = self._json("POST", "triggers", name, "/retrain", params={"model": model} | options, timeout=None)
        announce(card)
        return card

    def drift(self, name: str, step: float | None = None) -> dict[str, Any]:
        """The stream against each model's training events, and each path against its usual share."""
        return self._json("GET", "triggers", name, "/drift", params={"step": step})

    def cluster(self) -> dict[str, Any]:
        """With Kafka: each trigger's workers, and how far they and the service are behind."""
        return self._json("GET", "cluster", None)
