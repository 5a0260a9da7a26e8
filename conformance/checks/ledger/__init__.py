"""The ledger: one pass over a history, which every check reads. Begin with `model.py`."""
