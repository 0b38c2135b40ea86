"""The client's calls for watching a trigger."""

from typing import Any

from .transport import Transport


class Monitoring(Transport):
    def thresholds(self, name: str, window: float | None = None) -> list[dict[str, Any]]:
        """The thresholds of the paths with a rank, over time."""
        return list(self._call("GET", "triggers", name, "/thresholds", params={"window": window}).json())

    def rates(self, name: str, window: float | None = None) -> dict[str, Any]:
        """Counts and rates since the trigger was created, or over the last `window` seconds."""
        return self._json("GET", "triggers", name, "/rates", params={"window": window})
