"""The clinic's protocols, and the checks that were saved against them."""
