"""The run directory: its plan, its journal, and the record, usage ledger and results that are computed from them."""
