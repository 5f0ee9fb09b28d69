"""`factorloom poi`."""

from factorloom._cli.options import command_group
from factorloom._cli.poi import compare, evaluate, fit, forget, prepare, recommend, study, update

app = command_group("Where will they go at this hour? Place recommendation from check-ins.")
app.command()(fit.fit)
app.command()(recommend.recommend)
app.command()(recommend.similar)
app.command()(update.update)
app.command()(forget.forget)
app.command()(prepare.prepare)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.add_typer(study.app, name="study")
