"""`factorloom poi`."""

from factorloom._cli.options import command_group

app = command_group("Where will they go at this hour? Place recommendation from check-ins.")
