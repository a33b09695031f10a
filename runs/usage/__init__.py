"""Wallets, and totals of what runs have used."""
