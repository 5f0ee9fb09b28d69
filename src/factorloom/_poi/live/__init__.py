"""What a fitted model goes on learning with no refit: later check-ins, and the users and places that they bring."""
