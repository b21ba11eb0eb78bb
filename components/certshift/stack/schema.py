"""The JSON Schema of a stack file and of an include."""

from typing import Any

from certshift.stack.merge import PREFIX
from certshift.stack.model import StackFile

Schema = dict[str, Any]
_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_SECRET = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}


def stack_schema() -> Schema:
    keys, definitions = _keys()
    ours = {PREFIX + key: schema for key, schema in keys.items()}
    cluster = {
        "kubernetes:kubeconfig": "A kubeconfig's path or text. The default is KUBECONFIG.",
        "kubernetes:context": "The kubeconfig's context. The default is its current one.",
        "kubernetes:cluster": "The kubeconfig's cluster, in place of the context's own.",
    }
    config = {
        "type": ["object", "null"],
        "properties": ours
        | {key: {"description": text, "anyOf": [{"type": "string"}, _SECRET]} for key, text in cluster.items()},
        "propertyNames": {"anyOf": [{"not": {"pattern": f"^{PREFIX}"}}, {"enum": list(ours)}]},
    }
    top = {"type": "object", "properties": {"config": config}}
    return {"$schema": _DIALECT, "title": "A certshift stack file", **top, "$defs": definitions}


def include_schema() -> Schema:
    keys, definitions = _keys()
    del keys["include"]
    top = {"type": "object", "properties": keys, "patternProperties": {"^x-": True}, "additionalProperties": False}
    return {"$schema": _DIALECT, "title": "A certshift include", **top, "$defs": definitions}


def _keys() -> tuple[Schema, Schema]:
    model = StackFile.model_json_schema()
    for each in (model, *model["$defs"].values()):
        for key, schema in each.get("properties", {}).items():
            each["properties"][key] = _as_people_write_it(schema, optional=key not in each.get("required", ()))
    return model["properties"], model["$defs"]


def _as_people_write_it(schema: Schema, optional: bool) -> Schema:
    """An editor must not mark what the reader accepts: an empty key, a quoted number, one item for a list."""
    notes = {key: schema[key] for key in ("description", "default") if schema.get(key) is not None}
    forms = schema.get("anyOf") or [
        {key: schema[key] for key in schema if key not in ("description", "default", "title")}
    ]
    forms = [form for form in forms if form.get("type") != "null"]
    for form in list(forms):
        if form.get("type") == "integer":
            forms.append({"type": "string", "pattern": "^[0-9]+$"})
        elif form.get("type") == "boolean":
            forms.append({"type": "string", "pattern": "^([Tt]rue|[Ff]alse|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$"})
        elif form.get("type") == "array" and form.get("items", {}).get("type") == "string":
            forms.append(form["items"])
    forms += [_SECRET] if any(form.get("type") == "string" for form in forms) else []
    forms += [{"type": "null"}] if optional else []
    return notes | (forms[0] if len(forms) == 1 else {"anyOf": forms})
