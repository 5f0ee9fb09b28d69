"""`factorloom items`."""

from factorloom._cli.items import evaluate, fit, recommend
from factorloom._cli.options import command_group

app = command_group("What will they want next? Item recommendation from events and features.")
app.command()(fit.fit)
app.command()(recommend.recommend)
app.command()(recommend.similar)
app.command()(evaluate.evaluate)
app.command()(recommend.embeddings)
app.command()(fit.update)
app.command()(fit.forget)
