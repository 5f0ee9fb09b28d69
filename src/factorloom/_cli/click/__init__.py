"""`factorloom click`."""

from factorloom._cli.click import evaluate, explain, fit, interop, predict, rank, ship
from factorloom._cli.options import command_group

app = command_group("Will they click? Factorization machines on tables and sparse text.")
app.command()(fit.fit)
app.command()(predict.predict)
app.command()(rank.rank)
app.command()(evaluate.evaluate)
app.command()(evaluate.compare)
app.command()(explain.explain)
app.command()(explain.embeddings)
app.command("import")(interop.import_)
app.command()(interop.export)
app.command()(ship.onnx)
app.command()(ship.shrink)
