"""The steps of the loop: read the store, compute, write the store."""
