"""What FastAPI cannot tell from the routes: the token."""

from fastapi import FastAPI


def complete_schema(app: FastAPI, needs_token: bool) -> None:
    schema = app.openapi()  # FastAPI keeps it.
    schema["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"bearer": []}] if needs_token else [{}, {"bearer": []}]
    schema["paths"]["/health"]["get"]["security"] = []
