"""Rows as points: distances, neighbours, k-means, principal components and tf-idf."""
