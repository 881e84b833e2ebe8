"""OpenAI's strict schemas require every property, so an optional one becomes nullable."""

from contracts.conversation import Schema


def strict(schema: Schema) -> Schema:
    if "anyOf" in schema:
        return schema | {"anyOf": [strict(choice) for choice in schema["anyOf"]]}
    if "items" in schema:
        return schema | {"items": strict(schema["items"])}
    if "properties" not in schema:
        return schema
    properties = {
        name: strict(each) if name in schema["required"] else {"anyOf": [strict(each), {"type": "null"}]}
        for name, each in schema["properties"].items()
    }
    return schema | {"properties": properties, "required": list(properties)}
