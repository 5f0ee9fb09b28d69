"""`factorloom poi`."""

from factorloom._cli.options import command_group
from factorloom._cli.poi import compare, evaluate, fit, prepare, study
from factorloom._cli.poi.options import PlaceUpdateFlags
from factorloom._cli.recommenders import changes, queries
from factorloom._poi.options import PLACES

app = command_group("Where will they go at this hour? Place recommendation from check-ins.")
app.command()(fit.fit)
queries.add_recommend(app, PLACES)
queries.add_similar(app, PLACES)
changes.add_update(app, PLACES, PlaceUpdateFlags, prefix="new")
changes.add_forget(app, PLACES)
app.command()(prepare.prepare)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.add_typer(study.app, name="study")
