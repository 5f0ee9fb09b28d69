"""`factorloom click`."""

from factorloom._cli.click import evaluate, fit, predict
from factorloom._cli.options import command_group

app = command_group("Will they click? Factorization machines on tables and sparse text.")
app.command()(fit.fit)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
