"""Maximum edge weight cliques: graphs, solvers and the DIMACS format. No torch here."""

SOLVERS = ("cers", "lscc", "lscc-bms", "tbma", "frank-wolfe")  # those that take a matrix. CERS is in local_search.py
