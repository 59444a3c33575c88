"""From a query's neighbours to a next-token distribution."""
