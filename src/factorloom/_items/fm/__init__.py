"""A factorization machine between a query and an item, trained with a sampled softmax."""
