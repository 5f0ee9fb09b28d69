"""The HTTP server, and its page for exploring models.

It has three kinds of process. The supervisor (`supervisor`, `pool`, `reloading`) watches the model
files and the workers. A short-lived loader (`sharing`) checks each model and writes a copy of it.
The workers (`worker`, `app`, `routes`) map that copy into memory and answer the requests.

With a store, each worker also has a thread that writes to it (`live_routes`, `writer`), and one
that reads back what any worker has written (`following`).
"""
