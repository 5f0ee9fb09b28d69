"""The state that updates change with no refit: check-ins, their counts, users and places."""
