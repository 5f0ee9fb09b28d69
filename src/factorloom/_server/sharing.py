"""One process makes a model ready and writes it out as it lies in memory. Every worker then maps that file.

The file is a pickle, so it stays in a folder that is the server's alone.
"""

import mmap
import os
import pickle
from multiprocessing.connection import Connection
from pathlib import Path

from factorloom._click.model import FittedModel
from factorloom._items.recommender import ItemRecommender
from factorloom._loading import model_in
from factorloom._server.clicks import ServedClicks
from factorloom._server.items import ServedItems
from factorloom._server.places import ServedPlaces
from factorloom._server.supervisor import SharedModel
from factorloom._storage import read_versioned, write_model

Served = ServedClicks | ServedItems | ServedPlaces
_ALIGNMENT, _LENGTH_BYTES = 64, 8


def load(line: Connection, urgent: bool) -> None:
    """The loader's life."""
    if not urgent and hasattr(os, "nice"):
        os.nice(5)
    while True:
        path, target = line.recv()
        try:
            answer: object = _shared(path, target)
        except Exception as error:
            target.unlink(missing_ok=True)
            answer = error
        line.send(answer)


def attached(shared: SharedModel) -> Served:
    """Mappings are copy-on-write, so pages that are only read are held once."""
    if shared.kind != "click":
        kind, contents, _ = read_versioned(shared.path, mapped=True)
        return _served(model_in(kind, contents, shared.path), shared.version)
    with shared.path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    outline, spans = pickle.loads(data[-_LENGTH_BYTES - int.from_bytes(data[-_LENGTH_BYTES:]) :])
    parts, details = pickle.loads(outline, buffers=[data[start:stop] for start, stop in spans])
    return ServedClicks(FittedModel(*parts), shared.version, details)


def _shared(path: Path, target: Path) -> SharedModel:
    kind, contents, version = read_versioned(path)
    if kind != "click":
        write_model(target, kind, contents)
    served = _served(model_in(kind, contents, path), version)  # It is checked, and its kernels are compiled.
    if isinstance(served, ServedClicks):
        model, buffers, spans = served.model, list[pickle.PickleBuffer](), []
        parts = model.encoder, model.target, model.members, model.link, model.training, model.has_optimiser
        outline = pickle.dumps((parts, served.details), 5, buffer_callback=buffers.append)
        with target.open("wb") as file:
            for buffer in buffers:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                spans.append((file.tell(), file.tell() + file.write(buffer.raw())))
            file.write(file.write(pickle.dumps((outline, spans))).to_bytes(_LENGTH_BYTES))
    return SharedModel(target, kind, version)


def _served(model: object, version: str) -> Served:
    if isinstance(model, FittedModel):
        return ServedClicks(model, version)
    return ServedItems(model, version) if isinstance(model, ItemRecommender) else ServedPlaces(model, version)  # type: ignore[arg-type]
