"""Installing an operator's CRDs: the lab's reduced ones, or a folder of upstream's."""

import hashlib
import json
from functools import cache
from pathlib import Path

import yaml

from certshift_lab.errors import LabError
from certshift_lab.kube import CRD, Kube, Object
from certshift_lab.waiting import until

REDUCED = Path(__file__).parent / "reduced_crds"


def load(system: str, root: Path = REDUCED) -> list[Object]:
    """The CRDs in the YAML files of `root/system`, as copies that the caller may change."""
    crds: list[Object] = json.loads(_read(root / system))
    return crds


def install(kube: Kube, system: str, root: Path = REDUCED) -> None:
    replace(kube, *load(system, root))


def replace(kube: Kube, *crds: Object) -> None:
    """Make these the installed CRDs, keeping stored objects, and wait until the API server uses the new schemas."""
    marked = [_marked(crd) for crd in crds]
    for crd, mark in marked:
        live = kube.get(*CRD, None, crd["metadata"]["name"])
        if live is None:
            kube.install_crds(crd)
        elif mark not in json.dumps(live["spec"]):
            kube.patch(*CRD, None, crd["metadata"]["name"], [{"op": "replace", "path": "/spec", "value": crd["spec"]}])
    for crd, mark in marked:
        _await_mark(kube, crd, mark)


def _marked(crd: Object) -> tuple[Object, str]:
    """Nothing in a CRD's status says which schema is in use, but a printer column is swapped along with it."""
    text = json.dumps(crd, sort_keys=True)
    mark, copy = "Lab" + hashlib.sha256(text.encode()).hexdigest()[:12], json.loads(text)
    for version in copy["spec"]["versions"]:
        column = {"name": mark, "type": "string", "jsonPath": ".metadata.name", "priority": 9}
        version.setdefault("additionalPrinterColumns", []).append(column)
    return copy, mark


def _await_mark(kube: Kube, crd: Object, mark: str) -> None:
    spec = crd["spec"]
    stored = next(version["name"] for version in spec["versions"] if version["storage"])
    kind = f"{spec['group']}/{stored}", spec["names"]["kind"]
    until(lambda: mark in kube.columns(*kind), f"the new schema of {crd['metadata']['name']}")


@cache
def _read(folder: Path) -> str:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    crds = [crd for file in sorted(folder.glob("*.yaml")) for crd in yaml.load_all(file.read_text(), loader) if crd]
    if not crds:
        raise LabError(f"there are no CRDs in {folder}")
    return json.dumps(crds, default=str)
