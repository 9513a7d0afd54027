"""Search in a dense matrix: candidate generation by lower bounds, then exact reranking."""
