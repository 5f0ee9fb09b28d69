"""The second stage for items: an FM that ranks candidates by the first stage and by live counts."""
