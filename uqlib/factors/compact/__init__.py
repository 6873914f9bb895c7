"""How a model holds its parameters, and the draws and integrals that need only what is in doubt."""
