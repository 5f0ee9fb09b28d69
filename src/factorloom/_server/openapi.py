"""What FastAPI cannot tell from the routes: the token, and the bodies of item models."""

from typing import Any

from fastapi import FastAPI

from factorloom._server.items import RecommendItems, SimilarItems
from factorloom._server.schemas import Items


def complete_schema(app: FastAPI, needs_token: bool) -> None:
    schema = app.openapi()  # FastAPI keeps it.
    schema["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"bearer": []}] if needs_token else [{}, {"bearer": []}]
    schema["paths"]["/health"]["get"]["security"] = []
    for route, body in (("recommend", RecommendItems), ("similar", SimilarItems)):
        operation = schema["paths"][f"/models/{{name}}/{route}"]["post"]
        _offer_too(operation["requestBody"], body.model_json_schema())
        _offer_too(operation["responses"]["200"], Items.model_json_schema())


def _offer_too(message: dict[str, Any], other: dict[str, Any]) -> None:
    content = message["content"]["application/json"]
    content["schema"] = {"anyOf": [content["schema"], other]}
