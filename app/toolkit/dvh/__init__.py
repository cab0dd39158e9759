"""A case's DVHs and slices, as the `dvh` command, the case page and the API show them."""
