"""What CI and `make` run to set up."""
