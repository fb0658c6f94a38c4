"""The one loop over initial state, transport and clusters, and its Python face."""
