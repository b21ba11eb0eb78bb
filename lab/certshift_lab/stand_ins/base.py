"""What the stand-in operators share: a reconcile loop on a thread, and the usual ways to write objects and status."""

import threading
from datetime import UTC, datetime
from typing import Self

from certshift_lab.errors import LabError
from certshift_lab.kube import ApiError, Kube, Object

# No answer, an object that went, a lost race, and a CRD that is being replaced.
_PASSING = (0, 404, 409, 429, 503)


class StandInOperator:
    """Calls `reconcile` over and over for one namespace. A fault in it is raised by `check` and on leaving `with`."""

    interval = 0.15

    def __init__(self, kube: Kube, namespace: str) -> None:
        self.kube = kube
        self.namespace = namespace
        self.rounds = 0
        self._fault: Exception | None = None
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def reconcile(self) -> None:
        """One level-triggered pass. It should write nothing when nothing has changed."""
        raise NotImplementedError

    def close(self) -> None:
        """End whatever outlives `stop`, such as the servers that stand for pods."""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.stop()
        finally:
            self.close()
        self.check()

    def start(self) -> None:
        if self._thread is None:
            self._stopping.clear()
            self._thread = threading.Thread(target=self._work, name=type(self).__name__, daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """Like scaling the operator to zero: it returns after the last pass, and `start` carries on."""
        if self._thread is not None:
            self._stopping.set()
            self._thread.join()
            self._thread = None

    def check(self) -> None:
        if self._fault is not None:
            raise LabError(f"{type(self).__name__} failed: {self._fault!r}") from self._fault

    def set_status(self, obj: Object, status: Object) -> None:
        """Merge these keys into the status, unless it has them already."""
        if any((obj.get("status") or {}).get(key) != value for key, value in status.items()):
            place = obj["metadata"].get("namespace"), obj["metadata"]["name"]
            self.kube.patch(obj["apiVersion"], obj["kind"], *place, {"status": status}, "status", manager="stand-in")

    def _work(self) -> None:
        while not self._stopping.is_set():
            try:
                self.reconcile()
                self.rounds += 1
            except Exception as error:
                if not (isinstance(error, ApiError) and error.status in _PASSING):
                    self._fault = self._fault or error
            self._stopping.wait(self.interval)


def condition(obj: Object, type_: str, status: bool | None, reason: str, message: str = "") -> Object:
    """A condition for the object's present generation. None is Unknown. Its time moves only when its status does."""
    text = {True: "True", False: "False", None: "Unknown"}[status]
    before = (obj.get("status") or {}).get("conditions") or []
    since = next((old.get("lastTransitionTime") for old in before if (old["type"], old["status"]) == (type_, text)), "")
    return {
        "type": type_,
        "status": text,
        "reason": reason,
        "message": message,
        "observedGeneration": obj["metadata"]["generation"],
        "lastTransitionTime": since or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


def controlled_by(owner: Object) -> Object:
    """The metadata that makes `owner` an object's controller."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [reference | {"controller": True}]}
