"""`factorloom items`."""

from factorloom._cli.items import compare, embeddings, evaluate, fit, together
from factorloom._cli.items.options import ItemUpdateFlags
from factorloom._cli.options import command_group
from factorloom._cli.recommenders import changes, queries
from factorloom._items.options import ITEMS

app = command_group("What will they want next? Item recommendation from events and features.")
app.command()(fit.fit)
queries.add_recommend(app, ITEMS)
queries.add_similar(app, ITEMS)
app.command()(together.together)
changes.add_update(app, ITEMS, ItemUpdateFlags, prefix="added")
changes.add_forget(app, ITEMS)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(embeddings.embeddings)
