"""Prometheus figures. Their labels are routes and classes, never anything that a visitor wrote."""

import threading
import time
from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everken.results import Prediction
from everken.sources.labels import UNKNOWN

_PROBABILITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_FAMILIARITIES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "everken_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "everken_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        self.predictions = Counter(
            "everken_predictions", "Predictions made.", ["unknown"], registry=registry
        )
        self.answers = Counter(
            "everken_answers", "Answers given, by class.", ["label"], registry=registry
        )
        self.withheld = Counter(
            "everken_withheld",
            "Predictions with no answer, by reason.",
            ["reason"],
            registry=registry,
        )
        self.probability = Histogram(
            "everken_probability",
            "The best class's probability.",
            buckets=_PROBABILITIES,
            registry=registry,
        )
        self.familiarity = Histogram(
            "everken_familiarity",
            "How like the taught examples the inputs are.",
            buckets=_FAMILIARITIES,
            registry=registry,
        )
        self.batch = Histogram(
            "everken_batch_photos",
            "Photos predicted together.",
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=registry,
        )
        self.classes = Gauge("everken_classes", "Classes in the model.", registry=registry)
        self.examples = Gauge("everken_examples", "Examples in the model.", registry=registry)
        self.strangers = Gauge("everken_strangers", "Strangers in the model.", registry=registry)
        self._answered: set[str] = set()
        self._lock = threading.Lock()

    def count(self, predictions: Iterable[Prediction]) -> None:
        for one in predictions:
            if one.error:
                self.withheld.labels("unread").inc()
                continue
            self.predictions.labels(str(one.unknown).lower()).inc()
            self.probability.observe(one.probability)
            if one.familiarity is not None:
                self.familiarity.observe(one.familiarity)
            if one.answer is None:
                self.withheld.labels("unknown" if one.unknown else "unsure").inc()
                continue
            with self._lock:
                self._answered.add(one.answer)
                self.answers.labels(one.answer).inc()

    def follow(self, classes: Mapping[str, int]) -> None:
        """Take the model's present size, and drop the name of any class that has gone."""
        sizes = [size for label, size in classes.items() if label != UNKNOWN]
        self.classes.set(len(sizes))
        self.examples.set(sum(sizes))
        self.strangers.set(classes.get(UNKNOWN, 0))
        with self._lock:
            for label in self._answered - classes.keys():
                self._answered.remove(label)
                self.answers.remove(label)


class Measured:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(time.perf_counter() - start)
            await send(message)

        await self.app(scope, receive, send_counted)
