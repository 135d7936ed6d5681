"""OpenAPI for routes that read their own bodies, which FastAPI would buffer without limit or spool to disk."""

from typing import Any

from pydantic import BaseModel

from firstpose.server.schema import Problem

Responses = dict[int | str, dict[str, Any]]

BINARY = {"type": "string", "format": "binary"}
PROBLEMS: Responses = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "The image, an option or the views are unusable; `detail` names the cause",
        401: "The token is missing or wrong",
        403: "The origin or host name is not allowed",
        408: "The upload took too long",
        413: "Too many bytes or pixels, or too much time or memory to read them",
        503: "Too much work is waiting",
    }.items()
}


def described_input(options: type[BaseModel], files: dict[str, Any], raw: bool) -> dict[str, Any]:
    """Options in the query, and files as form fields or, if `raw`, as the body."""
    schema = options.model_json_schema()
    parameters = []
    for name, field in schema["properties"].items():
        kind = field["anyOf"][0] if "anyOf" in field else field
        parameter = {"name": name, "in": "query", "description": field.get("description", ""), "schema": kind}
        # Declared as the text that it is. "Try it out" would fill an object with made-up values, and send them.
        if "$ref" in kind:
            names = schema["$defs"][kind["$ref"].rpartition("/")[2]]["required"]
            parameter["description"] += f", with {', '.join(names)}"
        if "$ref" in kind or kind.get("type") == "array":
            parameter["schema"] = {"type": "string"}
        parameters.append(parameter)
    form = {"type": "object", "properties": files, "required": list(files)}
    content: dict[str, Any] = {"multipart/form-data": {"schema": form}}
    if raw:
        content["application/octet-stream"] = {"schema": BINARY}
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}
