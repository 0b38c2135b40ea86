"""The answers of the monitoring routes, for the OpenAPI document. Every interval is at 95%."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

Interval = tuple[float, float]


class Cut(BaseModel):
    step: str = Field(description="A condition, or last the path's budgets, cooldown and prescale.")
    entered: int
    left: int
    share_interval: Interval


class PathRates(BaseModel):
    active: bool = Field(description="Whether the active menu has this path.")
    passed: int = Field(description="Passed the condition, before the prescale.")
    kept: int
    pure: int = Field(description="Kept by this path alone.")
    shared: float = Field(description="An event that n paths kept counts 1/n for each.")
    unknown: int = Field(description="Left undecided.")
    passed_hz: float
    passed_hz_interval: Interval
    kept_hz: float
    kept_hz_interval: Interval
    pure_hz: float
    pure_hz_interval: Interval
    shared_hz: float
    kept_share: float | None = Field(description="Of the events seen.")
    kept_share_interval: Interval
    overlap: dict[str, int] = Field(description="For each other path, the events that both kept, if any.")
    cut_flow: list[Cut] = Field(description="Under the active menu only.")
    suppressed: int = Field(0, description="Held back by the cooldown.")
    evicted: int = Field(0, description="Entities that a full cooldown forgot early.")
    would_keep: int = Field(0, description="A shadow path would have kept them.")
    would_add: int = Field(0, description="Of those, the ones that no other path kept.")
    threshold: float | None = Field(None, description="The rank that an event now needs.")
    budget_hz: float | None = Field(None, description="The lower of `keep` and `max_rate`, if either is a rate.")


class Rates(BaseModel):
    seen: int
    kept: int
    errors: int
    reduction: float | None = Field(description="Events seen for each one kept; null while none is kept.")
    reduction_interval: tuple[float, float | None]
    paths: dict[str, PathRates]
    seconds: float = Field(description="The time that the counts cover.")
    seen_hz: float
    seen_hz_interval: Interval
    kept_hz: float
    kept_hz_interval: Interval
    errors_hz: float
    errors_hz_interval: Interval
    seen_bytes: int = Field(description="Of the bodies, as sent.")
    kept_bytes: int = Field(description="Of the kept events, as first stored.")
    byte_reduction: float | None
    stages: dict[str, float] = Field(description="The seconds spent to receive, evaluate, admit and commit.")
    menu: str | None


class Step(BaseModel):
    time: datetime = Field(description="Its start.")
    seconds: float
    seen: int
    kept: int
    errors: int
    seen_bytes: int
    kept_bytes: int
    paths: dict[str, int] = Field(description="The events that each path kept.")


class Thresholds(BaseModel):
    time: datetime
    thresholds: dict[str, float | None]


class Labelled(BaseModel):
    received: int = Field(description="Rows of the table.")
    labelled: int = Field(description="Kept events that they named.")
    unknown: int = Field(description="Rows that name no kept event. They are not stored.")
    unknown_ids: list[dict[str, Any]] = Field(description="The first twenty of those.")


class Figures(BaseModel):
    kept: int = 0
    labelled: int
    positives: int = 0
    labelled_share: float | None = None
    precision: float | None = Field(None, description="The share of signal among the kept events.")
    precision_interval: Interval | None = None
    efficiency: float | None = Field(None, description="The share of the whole stream's signal that was kept.")
    efficiency_interval: Interval | None = None


class Efficiency(Figures):
    """Of the events that one menu kept from the first labelled one to the last."""

    menu: str | None
    positive: bool | int | str | None = None
    first: datetime | None = None
    last: datetime | None = None
    kept_since: int = Field(0, description="Events kept after the last labelled one.")
    basis: Literal["all kept events", "the zero-bias sample"] | None = None
    note: str | None = Field(description="Why there is no efficiency, or no better one.")
    paths: dict[str, Figures]


class FeatureDrift(BaseModel):
    distance: float = Field(description="Kolmogorov's, from the training events in the best mix of classes.")
    distance_interval: Interval
    drifted: bool
    missing_share: float


class ModelDrift(BaseModel):
    model: str
    status: Literal["ok", "drifted", "learning", "no profile"]
    events: int = Field(description="In the sample.")
    mix: dict[str, float] = Field(description="The share of each class that explains the sample best.")
    features: dict[str, FeatureDrift] = Field(description="Each feature, and the score.")


class PathBand(BaseModel):
    status: Literal["ok", "high", "low", "silent", "idle", "learning"]
    of: Literal["kept", "passed"]
    share: float | None = Field(description="Of the events seen lately.")
    band: Interval | None


class Drift(BaseModel):
    drifted: bool = Field(description="Whether any model has drifted, or any path is high, low or silent.")
    limit: float
    models: dict[str, ModelDrift]
    paths: dict[str, PathBand]


class Worker(BaseModel):
    id: str
    ready: bool
    fault: str | None = Field(description="Why it is not ready.")
    menu: str | None
    partitions: list[int]


class ClusterTrigger(BaseModel):
    published: bool = Field(description="Whether the active menu is in Kafka, for the workers to load.")
    lag: int | None = Field(description="Input messages that no worker has judged yet.")
    uncollected: int | None = Field(description="Offsets of the workers' output that are not stored yet.")
    dead_letters: int | None = Field(description="Messages set aside. These five are null until they are known.")
    lost: int | None = Field(description="Offsets of the workers' output that were deleted before they were stored.")
    misplaced: int | None = Field(description="Kept events whose once_per key belongs in another partition.")
    workers: list[Worker]


class Cluster(BaseModel):
    broker: str | None = Field(description="Null without Kafka.")
    faults: list[str]
    triggers: dict[str, ClusterTrigger]
