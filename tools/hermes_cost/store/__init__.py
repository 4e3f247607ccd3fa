"""Reads the ledger for the views. Every SQL statement of the package is in this folder."""
