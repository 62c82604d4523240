"""Maximum edge weight cliques: graphs, solvers and the DIMACS format. No torch here."""
