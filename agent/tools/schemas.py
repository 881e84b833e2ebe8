"""A tool's arguments: one pydantic model both describes them to the model and checks what it sends."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from common.text import storable
from contracts.conversation import Schema
from contracts.errors import ToolError
from contracts.ports.tools import Manifest, Parameter

_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "strings": list[str],
    "writable_path": str,
}


def arguments_model(
    manifest: Manifest, allowed_commands: Sequence[str], writable_paths: Sequence[str] | None
) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    # Aliases, because a parameter may be called `json` or `copy`, as pydantic's own methods are.
    for index, (name, parameter) in enumerate(_parameters(manifest).items()):
        kind = _TYPES[parameter.type]
        if parameter.type == "writable_path" and writable_paths:
            kind = Literal.__getitem__(tuple(writable_paths))
        description = parameter.description.replace("{allowed_commands}", ", ".join(allowed_commands))
        default = ... if parameter.required else None
        fields[f"field_{index}"] = (kind, Field(default, alias=name, description=description))
    return create_model("Arguments", __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)


def schema_of(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema()
    return _simplified(schema, schema.get("$defs", {}))


def parse_arguments(model: type[BaseModel], text: str) -> BaseModel:
    try:
        given = json.loads(text or "{}")
        json.dumps(given, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise ToolError("The arguments must be a JSON object.")
    try:
        return model.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors()]
        raise ToolError(storable(f"Wrong arguments. {'; '.join(faults[:10])}")) from None


def _parameters(manifest: Manifest) -> dict[str, Parameter]:
    typed = manifest.parameters is not None
    parameters = {}
    if manifest.input_description or not typed:
        parameters["input"] = Parameter(type="string", description=manifest.input_description or "The input.")
    if not typed:
        description = f"{manifest.payload_description or 'Further data.'} Write it as JSON."
        parameters["payload"] = Parameter(type="string", description=description, required=False)
    return parameters | dict(manifest.parameters or {})


def _simplified(schema: Schema, definitions: Schema) -> Schema:
    """The subset that every provider's strict mode takes."""
    inner: Schema = next((choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}), {})
    schema = inner | schema
    if reference := schema.get("$ref"):
        schema = definitions[reference.rpartition("/")[2]] | schema
    simple = {key: schema[key] for key in ("type", "description", "enum") if key in schema}
    if "const" in schema:
        simple["enum"] = [schema["const"]]
    if "items" in schema:
        simple["items"] = _simplified(schema["items"], definitions)
    if schema.get("type") == "object":
        simple.pop("description", None)
        properties = {name: _simplified(each, definitions) for name, each in schema["properties"].items()}
        simple |= {"properties": properties, "required": schema.get("required", []), "additionalProperties": False}
    return simple
