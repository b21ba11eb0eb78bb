"""The reasons for which an app or a gateway can be held, found in the source."""

import ast
from importlib import import_module
from pathlib import Path

import certshift

_ROOT = Path(certshift.__file__).parent
_SHARED = (
    *("pki/certificates", "pki/issuers", "pki/authority", "certs/material", "acme/limits", "ingress/controller"),
    *("pki/adoption", "planning/records", "planning/steps", "planning/world", "engine/loop"),
)


def _reasons(*types):
    found = set()
    for path in [*sorted((_ROOT / "gateway").rglob("*.py")), *(_ROOT / f"{name}.py" for name in _SHARED)]:
        module = import_module(".".join(path.relative_to(_ROOT.parent).with_suffix("").parts))
        tree = ast.parse(path.read_text())
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") in types:
                found |= _values(call.args[0], module, tree)
    return found


def _values(reason, module, tree):
    match reason:
        case ast.Constant(value=text):
            return {text}
        case ast.Name(id=name) if name.isupper():
            return {getattr(module, name)}
        case ast.Attribute(value=ast.Name(id="Reason"), attr=name):
            return {module.Reason[name].value}
        case ast.Attribute(attr="reason"):
            return set()  # It passes on a reason that is given elsewhere.
        case ast.Subscript():
            pairs = (node for node in ast.walk(tree) if isinstance(node, ast.Tuple) and len(node.elts) == 2)
            firsts = (pair.elts[0] for pair in pairs if isinstance(pair.elts[0], ast.Constant | ast.Attribute))
            texts = (getattr(module.Reason, each.attr, "") if hasattr(each, "attr") else each.value for each in firsts)
            return {str(text) for text in texts if isinstance(text, str) and text.startswith("Secret")}
    raise AssertionError(f"{module.__name__}, line {reason.lineno}: write the reason so that it can be found")


def holds():
    return _reasons("Hold")


def waits():
    """Each becomes a hold if the timeout passes while it lasts."""
    return _reasons("Wait", "GatewayEdit")
