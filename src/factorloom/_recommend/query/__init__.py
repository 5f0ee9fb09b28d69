"""The query side of any recommender, in terms of users and items."""
