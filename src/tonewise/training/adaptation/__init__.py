"""Components that are fitted after the network."""
