"""Model files: one safetensors file of arrays, with versioned JSON metadata and a checksum."""

from factorloom._storage.batches import TakenBatches, batch_digest, row_set_digest, text_hashes
from factorloom._storage.contents import FORMAT_VERSION, Contents, pack_texts, unpack_texts
from factorloom._storage.model_file import decoding, read_model, read_versioned, write_model
from factorloom._storage.origins import forget_origin, record_origin, save_model
from factorloom._storage.upgrade import HAS_PRIVATE_ITEMS, from_pickle, to_pickle

__all__ = [
    "FORMAT_VERSION",
    "HAS_PRIVATE_ITEMS",
    "Contents",
    "TakenBatches",
    "batch_digest",
    "decoding",
    "forget_origin",
    "from_pickle",
    "pack_texts",
    "read_model",
    "read_versioned",
    "record_origin",
    "row_set_digest",
    "save_model",
    "text_hashes",
    "to_pickle",
    "unpack_texts",
    "write_model",
]
