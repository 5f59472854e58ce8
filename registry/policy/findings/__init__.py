"""Reads logged calls for the ways in which tools make agents waste calls and tokens. No language model is used."""
