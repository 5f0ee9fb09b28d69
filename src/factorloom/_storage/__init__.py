"""Model files: one safetensors file of arrays, with versioned JSON metadata and a checksum."""

from factorloom._storage.contents import FORMAT_VERSION, Contents, pack_texts, unpack_texts
from factorloom._storage.model_file import decoding, read_model, read_versioned, write_model

__all__ = [
    "FORMAT_VERSION",
    "Contents",
    "decoding",
    "pack_texts",
    "read_model",
    "read_versioned",
    "unpack_texts",
    "write_model",
]
