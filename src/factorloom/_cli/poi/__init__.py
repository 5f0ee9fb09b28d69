"""`factorloom poi`."""

from factorloom._cli.options import command_group
from factorloom._cli.poi import fit, recommend

app = command_group("Where will they go at this hour? Place recommendation from check-ins.")
app.command()(fit.fit)
app.command()(recommend.recommend)
app.command()(recommend.similar)
